# One small program, built in every way that changes where its names come from.

NAMED := $(UNIT)/name_fixtures
NAMED_SOURCES := tests/unit/binary/name_fixtures
SAMPLE := $(NAMED_SOURCES)/sample.c $(NAMED_SOURCES)/mark.h

named_gcc-dwarf4 := gcc -gdwarf-4
named_gcc-dwarf5 := gcc -gdwarf-5
named_clang-dwarf4 := $(CLANG) -gdwarf-4
named_clang-dwarf5 := $(CLANG) -gdwarf-5 -ffunction-sections
named_zlib := gcc -g -gz=zlib
named_gold := gcc -g -fuse-ld=gold
named_lld := gcc -g -fuse-ld=lld
named_mold := gcc -g -fuse-ld=mold
named_no-pie := gcc -g -no-pie
named_static := gcc -g -static
named_ibt := gcc -g $(if $(filter arm64,$(BPF_ARCH)),-mbranch-protection=bti -z force-bti,-z ibtplt)
named_collected := gcc -g -DWITH_UNUSED_CODE -ffunction-sections -Wl,--gc-sections
named_split := gcc -g -gsplit-dwarf -fdebug-prefix-map=$(CURDIR)=.
named_sysv-hash := gcc -Wl,--hash-style=sysv
named_arm64 := $(CLANG) -g --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -shared
named_arm64-bti := $(named_arm64) -mbranch-protection=standard -Wl,-z,pac-plt
named_other := gcc -g -O1
named_no-id := gcc -g -Wl,--build-id=none
named_no-id-other := gcc -g -O1 -Wl,--build-id=none
NAMED_COMPILED := $(addprefix $(NAMED)/,gcc-dwarf4 gcc-dwarf5 clang-dwarf4 clang-dwarf5 zlib gold \
    lld mold no-pie static ibt collected split sysv-hash other no-id no-id-other arm64 arm64-bti)

$(NAMED_COMPILED): $(NAMED)/%: $(SAMPLE)
	@mkdir -p $(@D)
	$(firstword $(named_$*)) -O2 -rdynamic -Wl,--build-id $(wordlist 2,99,$(named_$*)) \
	    $(if $(filter collected,$*),-Xlinker --no-export-dynamic) -o $@ $<

$(NAMED)/cxx: $(NAMED_SOURCES)/sample.cc $(NAMED_SOURCES)/mark.h
	@mkdir -p $(@D)
	$(CLANG) -O2 -g -o $@ $<

$(NAMED)/zstd: $(NAMED)/gcc-dwarf5
	objcopy --compress-debug-sections=zstd $< $@

$(NAMED)/symbols-only: $(NAMED)/gcc-dwarf5 $(NAMED)/gcc-dwarf5.debug
	objcopy --strip-debug --add-gnu-debuglink=$<.debug $< $@

$(NAMED)/%.debug: $(NAMED)/%
	objcopy --only-keep-debug $< $@

$(NAMED)/%.stripped: $(NAMED)/% $(NAMED)/%.debug
	objcopy --strip-all --add-gnu-debuglink=$<.debug $< $@

$(NAMED)/mini: $(NAMED)/gcc-dwarf5.debug $(NAMED)/gcc-dwarf5.stripped
	objcopy --strip-all --keep-symbol=private_work $< $@.symbols
	xz --force $@.symbols
	objcopy --add-section .gnu_debugdata=$@.symbols.xz $(word 2,$^) $@

$(NAMED)/mini-bomb: $(NAMED)/gcc-dwarf5.stripped
	head -c 65M /dev/zero | xz -0 >$@.xz
	objcopy --add-section .gnu_debugdata=$@.xz $< $@

$(NAMED)/dwz: $(NAMED)/gcc-dwarf4
	cp $< $@ && cp $< $@.twin
	dwz --multifile $@.shared --multifile-name /shared/dwz.shared $@ $@.twin

$(NAMED)/dwz.stripped: $(NAMED)/dwz
	objcopy --strip-all --keep-section=.gnu_debugaltlink $< $@

$(NAMED)/go: $(NAMED_SOURCES)/sample.go
	@mkdir -p $(@D)
	GOCACHE=$(abspath $(BUILD))/go-cache CGO_ENABLED=0 go build -ldflags='-s -w' -o $@ $<
	$@ >$@.txt

$(NAMED)/libc.so.6: $(shell gcc -print-file-name=libc.so.6)
	@mkdir -p $(@D)
	cp $< $@

$(NAMED)/libc-alone: $(NAMED)/libc.so.6
	objcopy --remove-section=.note.gnu.build-id --remove-section=.gnu_debuglink $< $@

NAMED_FIXTURES := $(NAMED_COMPILED) $(addprefix $(NAMED)/,cxx zstd symbols-only mini mini-bomb dwz \
    go libc.so.6 libc-alone gcc-dwarf5.stripped gcc-dwarf5.debug other.debug no-id.stripped \
    no-id.debug no-id-other.debug dwz.stripped)

$(addprefix $(UNIT)/tests/unit/binary/,names_test debug_file_test debuginfod_test): | $(NAMED_FIXTURES)
