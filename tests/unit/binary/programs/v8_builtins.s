# The symbols by which V8 marks its builtins, one byte that is not theirs, and the
# export by which a stripped V8 is known.
    .text
v8_Default_embedded_blob_code_:
    .fill 300000, 1, 0xcc
    .byte 0xcc

    .globl _ZN2v88internal23DefaultEmbeddedBlobCodeEv
_ZN2v88internal23DefaultEmbeddedBlobCodeEv:
    .cfi_startproc
    ret
    .cfi_endproc

    .section .rodata
v8_Default_embedded_blob_code_size_:
    .long 300000

    .section .note.GNU-stack, "", @progbits
