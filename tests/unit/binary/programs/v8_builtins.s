# The symbols by which V8 marks its builtins, and one byte of code that is not theirs.
    .text
v8_Default_embedded_blob_code_:
    .fill 300000, 1, 0xcc
    .byte 0xcc

    .section .rodata
v8_Default_embedded_blob_code_size_:
    .long 300000

    .section .note.GNU-stack, "", @progbits
