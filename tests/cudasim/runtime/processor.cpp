#include "processor.h"

#include "interface.h"

// A switch is an ordinary call, so it saves only the registers that the calling convention has it preserve.
#if defined(__x86_64__)

asm(R"(
    .pushsection .text
    .globl cudasim_switch
    .hidden cudasim_switch
cudasim_switch:
    .irp saved, rbp, rbx, r12, r13, r14, r15
    push %\saved
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp saved, r15, r14, r13, r12, rbx, rbp
    pop %\saved
    .endr
    ret
    .popsection
)");

constexpr int frame_words = 8;  // six registers, the return address, and a word that aligns the stack
constexpr int return_address_word = 6;
constexpr std::uint64_t exact_mode = 0x1F80;
constexpr std::uint64_t flushing_mode = exact_mode | 0x8040;  // flush results and operands

std::uint64_t cudasim::floating_point_mode() { return __builtin_ia32_stmxcsr(); }
void cudasim::set_floating_point_mode(std::uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }

#elif defined(__aarch64__)

asm(R"(
    .pushsection .text
    .balign 4
    .globl cudasim_switch
    .hidden cudasim_switch
cudasim_switch:
    .irp pair, "d8, d9", "d10, d11", "d12, d13", "d14, d15"
    stp \pair, [sp, -16]!
    .endr
    .irp pair, "x19, x20", "x21, x22", "x23, x24", "x25, x26", "x27, x28", "x29, x30"
    stp \pair, [sp, -16]!
    .endr
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    .irp pair, "x29, x30", "x27, x28", "x25, x26", "x23, x24", "x21, x22", "x19, x20"
    ldp \pair, [sp], 16
    .endr
    .irp pair, "d14, d15", "d12, d13", "d10, d11", "d8, d9"
    ldp \pair, [sp], 16
    .endr
    ret
    .popsection
)");

constexpr int frame_words = 20;
constexpr int return_address_word = 1;  // x30
constexpr std::uint64_t exact_mode = 0;
constexpr std::uint64_t flushing_mode = 1 << 24;

std::uint64_t cudasim::floating_point_mode() {
    std::uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

void cudasim::set_floating_point_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }

#endif

void cudasim::flush_subnormals(bool enabled) {
    set_floating_point_mode(enabled ? flushing_mode : exact_mode);
}

cudasim::Context cudasim::new_context(char* stack_top, void (*body)()) {
    void** frame = reinterpret_cast<void**>(stack_top) - frame_words;
    frame[return_address_word] = reinterpret_cast<void*>(body);
    return frame;
}
