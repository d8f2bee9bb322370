"""The bit fields of BM1684X's TIU commands, from bit 0 up. Other chips state how theirs differ."""

from tpuhal_bm168x.isa.tables import fields

_HEAD = "short:1 id:20 wait_id:20 opcode:4 variant:5"
_CONTROL = "wait_enable:4 power_step:4"
_SHAPE = fields("result", "n c h w", 16)
_INSERTS = "x_insert:4 y_insert:4 x_kernel_gap:4 y_kernel_gap:4"
_WINDOW = "pad_top:4 pad_bottom:4 pad_left:4 pad_right:4 x_stride:4 y_stride:4"
_ADDRESSES = fields("result operand0 operand1 operand2", "addr", 32)
_MORE_ADDRESSES = "result1_addr:32 operand3_addr:32"
_SIGNS = fields("operand0 operand1", "signed", 1)
_TYPES = "result_type:3 operand0_type:3"
_SYSTEM_HEAD = f"{_HEAD} _:5 {_CONTROL} interrupt:1"

# The outer strides have 18 bits, whose top two lie above the 18 of an inner stride.
_LONG_STRIDES = " ".join(
    f"{operand}_{inner}_stride:18 {operand}_{outer}_stride:2 {operand}_{inner}_stride:12"
    for operand in ("result", "operand0", "operand1")
    for inner, outer in ("hn", "wc")
)

FORMS = {
    "tiu long": f"""{_HEAD} half_units:1 operand_count:2 pad_mode:2 {_CONTROL} interrupt:1
        accumulate:1 relu:1 transpose_left:1 _:1 kernel_rotate:1 {_SIGNS} operand2_signed:1
        {_TYPES} operand1_type:3 operand2_type:3 {fields("operand0 operand1 operand2", "constant", 1)}
        {fields("result operand0 operand1 operand2", "layout", 3)} accumulator_signed:1 _:26
        operand3_constant:1 _:1 {_INSERTS} {_WINDOW}
        {fields("result operand0 operand1", "h_shift w_shift", 4)} lane_mask:64
        {fields("result operand0 operand1", "n c h w", 16)}
        {fields("result operand0 operand1", "n_stride c_stride", 16)} rounding:16 operand2_c_stride:16
        {_ADDRESSES} {_LONG_STRIDES} operand2_h_stride:32 operand2_w_stride:32
        {_MORE_ADDRESSES}""",
    "tiu short conv": f"""{_HEAD} {_SIGNS} operand2_signed:1 pad_mode:2 {_CONTROL} accumulate:1
        kernel_rotate:1 {_TYPES} operand1_constant:1 operand2_constant:1 {_WINDOW} operand3_constant:1
        operand0_layout:3 result_addr:26 interrupt:1 {_INSERTS} operand0_n_stride:16 {_SHAPE}
        {fields("operand0", "c h w", 16)} operand1_h:16 operand1_w:16 operand0_c_stride:16
        {fields("operand0 operand1 operand2", "addr", 32)} {_MORE_ADDRESSES}
        operand0_h_stride:16 operand0_w_stride:16""",
    "tiu short pord": f"""{_HEAD} kernel_rotate:1 {_SIGNS} pad_mode:2 {_CONTROL}
        {fields("operand1 operand2 operand3", "constant", 1)} {_TYPES} {_INSERTS} {_WINDOW} rounding:3 _:11
        operand2_signed:1 interrupt:1 {_SHAPE} {fields("operand0 operand1", "h w", 16)}
        {_ADDRESSES} {_MORE_ADDRESSES} _:64""",
    "tiu short mm": f"""{_HEAD} accumulate:1 transpose_left:1 operand0_constant:1 operand2_constant:1 _:1
        {_CONTROL} interrupt:1 {_SIGNS} operand2_signed:1 {_TYPES} rounding:3 _:36 result_c:16 result_w:16
        {fields("operand0", "n c w", 16)} _:16 operand1_w:16 {_ADDRESSES} operand3_addr:32""",
    "tiu short mm2": f"""{_HEAD} {_SIGNS} result_type:3 {_CONTROL} operand2_constant:1
        {fields("result operand1", "c w", 16)} operand0_type:3 operand0_constant:1 operand1_constant:1
        accumulate:1 result_addr:25 interrupt:1 {fields("operand0 operand1 operand2", "addr", 32)}""",
    "tiu short arith": f"""{_HEAD} {fields("operand0 operand1 operand2", "constant", 1)} operand_count:2
        {_CONTROL} interrupt:1 {_TYPES} operand1_type:3 operand2_type:3 {_SIGNS}
        {fields("result operand0 operand1", "layout", 3)} rounding:3 _:6 {_SHAPE} {_ADDRESSES}
        {fields("result operand0 operand1", "n_stride c_stride", 16)}
        result_h_stride:18 result_n_stride:2 result_w_stride:18 result_c_stride:2
        operand0_h_stride:18 operand0_n_stride:2 operand2_signed:1 _:3
        operand0_w_stride:18 operand0_c_stride:2
        operand1_h_stride:18 operand1_n_stride:2 operand1_w_stride:18 operand1_c_stride:2 _:4""",
    "tiu short sequence": f"""{_HEAD} _:2 result_type:3 {_CONTROL} interrupt:1 result_c:16 result_w:16
        result_addr:32""",
    "tiu short quant": f"""{_HEAD} operand0_signed:1 operand2_signed:1 result_type:3 {_CONTROL}
        operand1_constant:1 operand0_type:3 rounding:6 result_addr:27 operand0_addr:27 interrupt:1 {_SHAPE}
        operand1_addr:32 operand2_addr:32""",
    "tiu short tsbc": f"""{_HEAD} result_type:3 _:2 {_CONTROL} interrupt:1 {_SHAPE} operand0_c:16
        operand0_w:16 _:32 result_addr:32 operand0_addr:32""",
    "tiu short sg": f"""{_HEAD} operand3_constant:1 interrupt:1 operand0_layout:3 {_CONTROL}
        operand2_constant:1 {_SHAPE} operand0_h:16 operand0_w:16 operand1_c:16 operand1_w:16
        result_type:3 result_addr:29 operand0_type:3 operand0_addr:29 operand1_type:3 operand1_addr:29
        operand2_addr:32 {_MORE_ADDRESSES}""",
    "tiu short sgl": f"""{_HEAD} _:3 operand3_constant:1 interrupt:1 {_CONTROL} operand2_constant:1
        result_type:3 operand1_type:3 operand0_layout:3 _:7 {_SHAPE} operand0_h:16 {_ADDRESSES}
        result1_addr:32 _:64""",
    "tiu short sfu": f"""{_HEAD} _:5 {_CONTROL} interrupt:1 {_TYPES} rounding:2 _:8 {_SHAPE} operand1_n:16
        {fields("result operand0 operand1", "addr", 32)}""",
    "tiu short lin": f"""{_HEAD} operand1_constant:1 operand2_constant:1 result_type:3 {_CONTROL} interrupt:1
        {_SHAPE} {_ADDRESSES}""",
    "tiu short cmp": f"""{_HEAD} {fields("operand0 operand1 operand2 operand3", "constant", 1)} _:1 {_CONTROL}
        interrupt:1 operand0_type:3 operand2_type:3 operand0_layout:3 operand1_layout:3 _:51
        operand0_signed:1 {_SHAPE}
        {fields("result result1 operand0 operand1 operand2 operand3", "addr", 32)}""",
    "tiu short vc": f"""{_HEAD} {_SIGNS} rounding:3 {_CONTROL} interrupt:1 {_TYPES} operand1_type:3
        result_addr:32 _:23 operand0_addr:32 _:16 {fields("result operand0", "c w", 16)} operand1_w:16
        operand1_addr:32 operand2_addr:32 _:64""",
    "tiu sys": f"{_SYSTEM_HEAD} value:64",
    "tiu message": f"{_SYSTEM_HEAD} message_id:7 _:9 message_count:8 _:40",
    "tiu registers": """value0:32 register0:8 interrupt:1 opcode:4 variant:3 register1:8 register2:8
        value1:32 value2:32""",
}
