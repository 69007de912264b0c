# Code that is never run, whose unwind table takes 1.2 MB.
    .text
bulk:
    .cfi_startproc
    .rept 75000
    push %rax
    .cfi_adjust_cfa_offset 8
    pop %rax
    .cfi_adjust_cfa_offset -8
    .endr
    ret
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
