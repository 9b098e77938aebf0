"""Rewrites what macros cannot turn from CUDA into C++. Every line keeps its number."""

import re

# Each instruction's function in include/ptx.h, and its constraints with the output's first.
PTX_INSTRUCTIONS = {
    "add.f32": ("add", "fff"),
    "add.rn.f32": ("add", "fff"),
    "sub.f32": ("subtract", "fff"),
    "sub.rn.f32": ("subtract", "fff"),
    "mul.f32": ("multiply", "fff"),
    "mul.rn.f32": ("multiply", "fff"),
    "div.rn.f32": ("divide", "fff"),
    "min.f32": ("minimum", "fff"),
    "max.f32": ("maximum", "fff"),
    "sqrt.rn.f32": ("square_root", "ff"),
    "cvt.rmi.f32.f32": ("round_down", "ff"),
    "cvt.f64.f32": ("widen", "df"),
    "cvt.rn.f32.f64": ("narrow", "fd"),
    "cvt.f32.f16": ("from_half", "fh"),
    "cvt.rn.f16.f32": ("to_half", "hf"),
}
REGISTER_TYPES = {"f": "float", "d": "double", "h": "unsigned short"}

PARENTHESISED = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"  # nested up to three deep
OPERAND = rf'"=?([fdh])"\s*({PARENTHESISED})'
INLINE_PTX = re.compile(
    rf"""\basm \s* \( \s* "(?P<instruction>[\w.]+) \s+ %0, \s* %1 (?P<second_input>, \s* %2)? ;"
    \s* : \s* (?="=) {OPERAND} \s* : \s* {OPERAND} (?(second_input) \s* , \s* {OPERAND}) \s* \)""",
    re.VERBOSE,
)
MMA_TEXT = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
INLINE_MMA = re.compile(rf'\basm\s*\(\s*"{re.escape(MMA_TEXT)}"(?P<operands>[^;]*)\)')
INLINE_LOAD_MATRICES = re.compile(
    r'\basm volatile\s*\("ldmatrix\.sync\.aligned\.m8n8\.x4(?P<trans>\.trans)?\.shared\.b16 '
    r'\{%0,%1,%2,%3\}, \[%4\];"(?P<operands>[^;]*)\)'
)
ANY_ASM = re.compile(r"\b(?:asm|__asm|__asm__)\b(?: +(?:volatile|__volatile__))?")
DYNAMIC_SHARED = re.compile(
    rf"""\bextern \s+ __shared__ \s+ (?:__align__ \s* {PARENTHESISED})?
    (?P<element>[^;\[]+?) (?P<name>\w+) \s* \[\s*\] (?P<row_shape>[^;]*)""",
    re.VERBOSE,
)
BOUNDED_KERNEL = re.compile(rf"\b__launch_bounds__\s*(?P<bounds>{PARENTHESISED})[^{{;]*\{{")
C_KERNEL = re.compile(
    rf'extern\s+"C"\s+(?:(?:__global__|void|__launch_bounds__\s*{PARENTHESISED})\s+){{2,3}}(?!__)(\w+)\s*\('
)


def translate(code, name_expressions):
    """Return preprocessed CUDA as C++ that exports a table of its kernels."""
    names = dict.fromkeys([*C_KERNEL.findall(code), *name_expressions])
    code = _rewrite(INLINE_PTX, _emulate_ptx, code)
    code = _rewrite(INLINE_MMA, _emulate_mma, code)
    code = _rewrite(INLINE_LOAD_MATRICES, _emulate_load_matrices, code)
    code = ANY_ASM.sub("CUDASIM_UNSUPPORTED_ASM", code)
    code = _rewrite(DYNAMIC_SHARED, _point_at_dynamic_shared, code)
    code = _rewrite(BOUNDED_KERNEL, _check_launch_bounds, code)
    return code + _kernel_table(names)


def _rewrite(pattern, replace, code):
    def replace_keeping_lines(match):
        replacement = replace(match)
        return replacement + "\n" * (match[0].count("\n") - replacement.count("\n"))

    return pattern.sub(replace_keeping_lines, code)


def _emulate_ptx(match):
    constraints, expressions = zip(*re.findall(OPERAND, match[0]), strict=True)
    function, expected_constraints = PTX_INSTRUCTIONS.get(match["instruction"], (None, None))
    if "".join(constraints) != expected_constraints:
        return match[0]
    output, *inputs = (
        f"<{REGISTER_TYPES[constraint]}>{expression}"
        for constraint, expression in zip(constraints, expressions, strict=True)
    )
    arguments = ", ".join(f"cudasim::ptx::input{operand}" for operand in inputs)
    return f"cudasim::ptx::output{output} = cudasim::ptx::{function}({arguments})"


def _emulate_mma(match):
    constraints, expressions = zip(
        *re.findall(rf'"(\S+?)"\s*({PARENTHESISED})', match["operands"]), strict=True
    )
    if constraints != ("+f",) * 4 + ("r",) * 3:
        return match[0]
    return f"cudasim::ptx::mma_m16n8k8({', '.join(expressions)})"


def _emulate_load_matrices(match):
    operands = re.findall(rf'"=?r"\s*({PARENTHESISED})', match["operands"])
    return f"cudasim::ptx::load_matrices({', '.join(operands)}, {int(bool(match['trans']))})"


def _point_at_dynamic_shared(match):
    element, name, row_shape = match.group("element", "name", "row_shape")
    pointer = f"{element}(*){row_shape}" if row_shape.strip() else f"{element}*"
    return f"auto* const {name} = reinterpret_cast<{pointer}>(cudasim::dynamic_shared)"


def _check_launch_bounds(match):
    return f"{match[0]} cudasim::check_launch_bounds{' '.join(match['bounds'].split())};"


def _kernel_table(names):
    rows = "".join(f'    cudasim::describe<&{name}>("{name}", &{name}),\n' for name in names)
    return f"""
#line 1 "name_expressions"
extern "C" const cudasim::Kernel cudasim_kernels[] = {{\n{rows}}};
extern "C" const int cudasim_kernel_count = {len(names)};
"""
