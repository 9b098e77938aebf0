"""Keeps doubles from being flushed.

A GPU flushes only float32 subnormals, but a CPU has one mode for both widths. So the mode is turned off
around each double-precision instruction in the compiled assembly, without touching a register or a flag.
The modes are those of runtime/processor.cpp.
"""

import re
from typing import NamedTuple


class Architecture(NamedTuple):
    double_instruction: str
    stop_flushing: str
    resume_flushing: str
    constants: str = ""


ARCHITECTURES = {
    "x86_64": Architecture(
        double_instruction=r"v?(?:add|sub|mul|div|sqrt|min|max|round|u?comi|cmp\w+)sd\t.*",
        stop_flushing="ldmxcsr .Lexact_mode(%rip)",
        resume_flushing="ldmxcsr .Lflushing_mode(%rip)",
        constants=".section .rodata\n.Lexact_mode: .long 0x1F80\n.Lflushing_mode: .long 0x9FC0\n",
    ),
    "aarch64": Architecture(
        double_instruction=r"f(?:add|sub|abd|n?mul|div|sqrt|minnm|maxnm|c?cmpe?|cm[egl][qet])\td\d.*",
        stop_flushing="msr fpcr, xzr",
        resume_flushing="str x0, [sp, -16]!; mov x0, 1 << 24; msr fpcr, x0; ldr x0, [sp], 16",
    ),
}


def keep_unflushed(assembly, machine):
    architecture = ARCHITECTURES[machine]
    consecutive_instructions = rf"(?m)(?:^\t{architecture.double_instruction}\n)+"
    wrapped = rf"\t{architecture.stop_flushing}\n\g<0>\t{architecture.resume_flushing}\n"
    return re.sub(consecutive_instructions, wrapped, assembly) + architecture.constants
