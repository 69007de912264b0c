// Stacks as lines of "process;root;...;leaf MICROSECONDS", for flame graph tools. A diff has
// two values, the old and the new.
#include "analysis/comparison.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/interner.h"
#include "base/safe_text.h"
#include "format/format.h"

#include <inttypes.h>
#include <math.h>

enum part {
    PART_NAME,
    PART_KERNEL,
    PART_INCOMPLETE,
    PART_WAIT,
    PART_KINDS,
};

// A line is a list of words, so that stacks which read alike are added up before they are written.
struct folder {
    const struct profile *profile;
    struct interner words;
    uint32_t *word_of; // by string and part: one more than the word's id, or 0
    struct interner lines;
    uint64_t *ns_of_line; // for each line, one for each side
    enum side side;       // of `profile`; a diff's old side is added last
    double old_scale;
};

// Readers split a line at semicolons, and take a space and a number at its end for a value.
static void write_escaped(FILE *out, const char *raw)
{
    SCOPED(free) char *safe = text_safe(*raw ? raw : "[unknown]");
    const char *space = strrchr(safe, ' ');
    if (space && space[1 + strspn(space + 1, "0123456789.")])
        space = NULL;
    for (const char *at = safe; *at; at++) {
        if (*at == ';' || at == space)
            fprintf(out, "\\x%02x", *at);
        else
            fputc(*at, out);
    }
}

static uint32_t word_for(struct folder *folder, string_id string, enum part part)
{
    static const char *const around[PART_KINDS][2] = {
        [PART_NAME] = {"", ""},
        [PART_KERNEL] = {"", "_[k]"},
        [PART_INCOMPLETE] = {"[incomplete: ", "]"},
        [PART_WAIT] = {"[wait: ", "]"},
    };
    uint32_t *known = &folder->word_of[(size_t)string * PART_KINDS + part];
    if (!*known) {
        char *text = NULL;
        size_t length = 0;
        FILE *word = xopen_memstream(&text, &length);
        fputs(around[part][0], word);
        write_escaped(word, profile_string(folder->profile, string));
        fputs(around[part][1], word);
        fclose(word);
        *known = 1 + interner_add(&folder->words, text, length);
        free(text);
    }
    return *known - 1;
}

static void add_sample(struct folder *folder, const struct sample *sample)
{
    struct stack stack = profile_stack(folder->profile, sample->stack);
    SCOPED(arrfree) uint32_t *words = NULL;
    arrput(words, word_for(folder, sample->process, PART_NAME));
    if (stack.incomplete)
        arrput(words, word_for(folder, stack.incomplete, PART_INCOMPLETE));
    for (uint32_t i = 0; i < stack.depth; i++) {
        const struct frame *frame = profile_frame(folder->profile, stack.frames[i]);
        enum part part = frame->role == ROLE_KERNEL ? PART_KERNEL : PART_NAME;
        arrput(words, word_for(folder, frame->function, part));
    }
    if (sample->is_wait)
        arrput(words, word_for(folder, sample->reason, PART_WAIT));
    uint32_t line = interner_add(&folder->lines, words, arrlenu(words) * sizeof *words);
    while (arrlenu(folder->ns_of_line) < ((size_t)line + 1) * SIDES)
        arrput(folder->ns_of_line, 0);
    folder->ns_of_line[(size_t)line * SIDES + folder->side] += sample->ns;
}

static void write_line(FILE *out, const struct folder *folder, uint32_t line)
{
    const uint64_t *ns = &folder->ns_of_line[(size_t)line * SIDES];
    uint64_t us = (ns[SIDE_NEW] + NS_PER_US / 2) / NS_PER_US;
    double old_us = round((double)ns[SIDE_OLD] * folder->old_scale / NS_PER_US);
    const uint32_t *words = interner_bytes(&folder->lines, line);
    size_t count = interner_size(&folder->lines, line) / sizeof *words;
    if (!us && old_us < 1)
        return;
    for (size_t i = 0; i < count; i++) {
        fputs(interner_bytes(&folder->words, words[i]), out);
        fputc(i + 1 < count ? ';' : ' ', out);
    }
    if (folder->side == SIDE_OLD)
        fprintf(out, "%.0f ", old_us);
    fprintf(out, "%" PRIu64 "\n", us);
}

static void add_profile(struct folder *folder, const struct profile *profile, enum side side,
                        enum measures measures)
{
    size_t strings = profile_counts(profile).strings;
    SCOPED(arrfree) struct sample *samples = samples_of(profile, measures);
    folder->profile = profile;
    folder->side = side;
    folder->word_of = xcalloc(strings * PART_KINDS, sizeof *folder->word_of);
    array_foreach (sample, samples)
        add_sample(folder, sample);
    free(TAKE(folder->word_of));
}

static void write_folded(FILE *out, const struct results *results)
{
    struct folder folder = {0};
    add_profile(&folder, results->profile, SIDE_NEW, results->measures);
    if (results->baseline) {
        add_profile(&folder, results->baseline, SIDE_OLD, results->measures);
        folder.old_scale = comparison_scale(results->baseline, results->profile);
    }
    for (uint32_t line = 0; line < arrlenu(folder.ns_of_line) / SIDES && !ferror(out); line++)
        write_line(out, &folder, line);
    interner_clear(&folder.words);
    interner_clear(&folder.lines);
    arrfree(folder.ns_of_line);
}

const struct format folded_format = {
    "folded", {".folded", ".collapsed"}, .stacks_only = true, .write = write_folded};
