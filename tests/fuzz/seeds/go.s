# The smallest file with a Go function table: a real Go program is too large to fuzz well.
    .text
    .globl _start
_start:
    push %rbp
    mov %rsp, %rbp
    pop %rbp
    ret
second:
    sub $24, %rsp
    mov %rbp, 16(%rsp)
    lea 16(%rsp), %rbp
    call _start
    mov 16(%rsp), %rbp
    add $24, %rsp
    ret
end:

    .section .gopclntab, "a"
table:
    .long 0xfffffff1
    .byte 0, 0, 1, 8
    .quad 2, 1, _start
    .quad names - table, units - table, files - table, values - table, index - table
names:
    .asciz "main.main"
second_name:
    .asciz "runtime.systemstack"
units:
    .long 0
files:
    .asciz "main.go"
values:
    .byte 0
first_depths:
    .byte 2, 1, 16, 4, 15, 1, 0
second_depths:
    .byte 2, 4, 48, 24, 47, 1, 0
constant:
    .byte 2, 29, 0
index:
    .long 0, first_record - index, second - _start, second_record - index, end - _start
first_record:
    .long 0, 0, 0, 0, first_depths - values, constant - values, constant - values, 0, 0, 1
    .byte 0, 0, 0, 0
second_record:
    .long second - _start, second_name - names, 0, 0
    .long second_depths - values, constant - values, constant - values, 0, 0, 1
    .byte 0, 6, 0, 0
