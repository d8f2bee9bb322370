"""The bit fields of TIU commands, from bit 0 up. `[a|b]` is `a` on BM1684X and `b` on BM1688."""


def _head(bm1688_flags: str = "_:16") -> str:
    return f"cmd_short:1 [cmd_id:20 cmd_id_dep:20|{bm1688_flags} cmd_id_dep:24] tsk_typ:4 tsk_eu_typ:5"


def _control(bm1688_flags: str = "_:4") -> str:
    return f"[cmd_id_en:4|{bm1688_flags}] pwr_step:4"


_SIGNED_CONTROL = _control("res0_sign:1 _:3")
_SHAPE = "res0_n:16 res0_c:16 res0_h:16 res0_w:16"
_INSERTS = "opd0_x_ins0:4 opd0_y_ins0:4 opd1_x_ins0:4 opd1_y_ins0:4"
_WINDOW = "opd0_up_pad:4 opd0_dn_pad:4 opd0_lf_pad:4 opd0_rt_pad:4 res_op_x_str:4 res_op_y_str:4"
_ADDRESSES = "res0_addr:32 opd0_addr:32 opd1_addr:32 opd2_addr:32"
_FUSED = "sym_range:1 opd4_const:1 opd5_const:1 relu:1 rq:1"

LONG = f"""{_head()} [eu_half_en:1|rq:1] tsk_opd_num:2 pad_mode:2 {_SIGNED_CONTROL} intr_en:1
    res_add:1 relu:1 left_tran:1 [_:1|opd4_const:1] kernel_rotate:1 opd0_sign:1 opd1_sign:1 opd2_sign:1
    res0_prec:3 opd0_prec:3 opd1_prec:3 opd2_prec:3 opd0_const:1 opd1_const:1 opd2_const:1
    res0_str:3 opd0_str:3 opd1_str:3 opd2_str:3 res_add_sign:1 _:25
    [_:1|sym_range:1] opd3_const:1 [_:1|opd5_const:1] {_INSERTS} {_WINDOW}
    res0_h_shift:4 res0_w_shift:4 opd0_h_shift:4 opd0_w_shift:4 opd1_h_shift:4 opd1_w_shift:4 tsk_lane_num:64
    {_SHAPE} opd0_n:16 opd0_c:16 opd0_h:16 opd0_w:16 opd1_n:16 opd1_c:16 opd1_h:16 opd1_w:16
    res0_n_str:16 res0_c_str:16 opd0_n_str:16 opd0_c_str:16 opd1_n_str:16 opd1_c_str:16
    opd2_n_str:16 opd2_c_str:16 {_ADDRESSES} res0_h_str:32 res0_w_str:32 opd0_h_str:32 opd0_w_str:32
    opd1_h_str:32 opd1_w_str:32 opd2_h_str:32 opd2_w_str:32 res1_addr:32 opd3_addr:32"""

SHORT = {
    "conv": f"""{_head(f"{_FUSED} opd2_n_str:3 opd1_prec:3 _:5")} opd0_sign:1 opd1_sign:1 opd2_sign:1
        pad_mode:2 {_SIGNED_CONTROL} res_add:1 kernel_rotate:1 res0_prec:3 opd0_prec:3 opd1_const:1
        opd2_const:1 {_WINDOW} opd3_const:1 opd0_str:3 res0_addr:26 intr_en:1 {_INSERTS} opd0_n_str:16
        {_SHAPE} opd0_c:16 opd0_h:16 opd0_w:16 opd1_h:16 opd1_w:16 opd0_c_str:16
        opd0_addr:32 opd1_addr:32 opd2_addr:32 res1_addr:32 opd3_addr:32 opd0_h_str:16 opd0_w_str:16""",
    "pord": f"""{_head("sym_range:1 _:1 opd5_const:1 relu:1 rq:1 _:11")} kernel_rotate:1 opd0_sign:1
        opd1_sign:1 pad_mode:2 {_SIGNED_CONTROL} opd1_const:1 opd2_const:1 opd3_const:1 res0_prec:3
        opd0_prec:3 {_INSERTS} {_WINDOW} opd2_n_str:3 _:11 opd2_sign:1 intr_en:1 {_SHAPE}
        opd0_h:16 opd0_w:16 opd1_h:16 opd1_w:16 {_ADDRESSES} res1_addr:32 opd3_addr:32 _:64""",
    "mm": f"""{_head("sym_range:1 _:2 relu:1 rq:1 _:11")} res_add:1 left_tran:1 opd0_const:1 opd2_const:1 _:1
        {_SIGNED_CONTROL} intr_en:1 opd0_sign:1 opd1_sign:1 opd2_sign:1 res0_prec:3 opd0_prec:3 opd2_n_str:3
        _:36 res0_c:16 res0_w:16 opd0_n:16 opd0_c:16 opd0_w:16 _:16 opd1_w:16 {_ADDRESSES}
        [opd3_addr:32|_:32]""",
    "mm2": f"""{_head(f"{_FUSED} _:3 opd1_prec:3 _:2 opd2_sign:1 _:2")} opd0_sign:1 opd1_sign:1 res0_prec:3
        {_control("res0_sign:1 opd2_n_str:3")} opd2_const:1 res0_c:16 res0_w:16 opd1_c:16 opd1_w:16
        opd0_prec:3 opd0_const:1 opd1_const:1 res_add:1 res0_addr:25 intr_en:1
        opd0_addr:32 opd1_addr:32 opd2_addr:32""",
    "arith": f"""{_head()} opd0_const:1 opd1_const:1 opd2_const:1 tsk_opd_num:2 {_control("sym_range:1 _:3")}
        intr_en:1 res0_prec:3 opd0_prec:3 opd1_prec:3 opd2_prec:3 opd0_sign:1 opd1_sign:1
        res0_str:3 opd0_str:3 opd1_str:3 opd2_n_str:3 _:6 {_SHAPE} {_ADDRESSES}
        res0_n_str:16 res0_c_str:16 opd0_n_str:16 opd0_c_str:16 opd1_n_str:16 opd1_c_str:16
        res0_h_str:20 res0_w_str:20 opd0_h_str:20 opd2_sign:1 _:3
        opd0_w_str:20 opd1_h_str:20 opd1_w_str:20 _:4""",
    "sequence": f"{_head()} _:2 res0_prec:3 {_control()} intr_en:1 res0_c:16 res0_w:16 res0_addr:32",
    "quant": f"""{_head("sym_range:1 _:15")} opd0_sign:1 opd2_sign:1 res0_prec:3 {_control()} opd1_const:1
        opd0_prec:3 opd2_n_str:6 [res0_addr:27|_:1 res0_addr:26] opd0_addr:27 intr_en:1 {_SHAPE}
        opd1_addr:32 opd2_addr:32""",
    "tsbc": f"""{_head()} res0_prec:3 _:2 {_control()} intr_en:1 {_SHAPE} opd0_c:16 opd0_w:16 _:32
        res0_addr:32 opd0_addr:32""",
    "sg": f"""{_head()} opd3_const:1 intr_en:1 opd0_str:3 {_control()} opd2_const:1 {_SHAPE}
        opd0_h:16 opd0_w:16 opd1_c:16 opd1_w:16 res0_prec:3 res0_addr:29 opd0_prec:3 opd0_addr:29
        opd1_prec:3 opd1_addr:29 opd2_addr:32 res1_addr:32 opd3_addr:32""",
    "sgl": f"""{_head()} _:3 opd3_const:1 intr_en:1 {_control()} opd2_const:1 res0_prec:3 opd1_prec:3
        opd0_str:3 _:7 {_SHAPE} opd0_h:16 {_ADDRESSES} res1_addr:32 _:64""",
    "sfu": f"""{_head()} _:5 {_control()} intr_en:1 res0_prec:3 opd0_prec:3 opd2_n_str:2 _:8 {_SHAPE}
        opd1_n:16 res0_addr:32 opd0_addr:32 opd1_addr:32""",
    "lin": f"{_head()} opd1_const:1 opd2_const:1 res0_prec:3 {_control()} intr_en:1 {_SHAPE} {_ADDRESSES}",
    "cmp": f"""{_head()} opd0_const:1 opd1_const:1 opd2_const:1 opd3_const:1 _:1 {_control()} intr_en:1
        opd0_prec:3 opd2_prec:3 opd0_str:3 opd1_str:3 _:51 opd0_sign:1 {_SHAPE}
        res0_addr:32 res1_addr:32 opd0_addr:32 opd1_addr:32 opd2_addr:32 opd3_addr:32""",
    "vc": f"""{_head()} opd0_sign:1 opd1_sign:1 opd2_n_str:3 {_control()} intr_en:1 res0_prec:3 opd0_prec:3
        opd1_prec:3 res0_addr:32 _:23 opd0_addr:32 _:16 res0_c:16 res0_w:16 opd0_c:16 opd0_w:16 opd1_w:16
        opd1_addr:32 opd2_addr:32 _:64""",
}

_SYSTEM_HEAD = f"{_head()} [_:5 cmd_id_en:4|reg_vld:2 reg_idx:7] pwr_step:4 intr_en:1"

ONLY = {
    "sys": f"{_SYSTEM_HEAD} imm:64",
    "message": f"{_SYSTEM_HEAD} msg_id:7 _:9 msg_count:8 _:40",
    "registers": "imm0:32 reg_idx0:8 intr_en:1 tsk_typ:4 tsk_eu_typ:3 reg_idx1:8 reg_idx2:8 imm1:32 imm2:32",
}
