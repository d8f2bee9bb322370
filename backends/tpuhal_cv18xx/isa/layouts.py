"""The bit fields of TIU and TDMA descriptors. A field has one name on every chip."""

from tpuhal.isa import Layout

_TIU_DEFAULTS = {
    "cmd_en": 1,
    "cmd_id_en": 1,
    "tsk_opd_num": 2,
    "shift_typ": 1,
    "rshift_typ": 1,
    "opd1_sign": 1,
    "opd2_sign": 1,
    "res0_seg": 1,
    "opd0_seg": 1,
    "opd1_seg": 1,
    "op_x_str": 1,
    "op_y_str": 1,
    **{f"{operand}_{axis}": 1 for operand in ("res0", "opd0", "opd1", "opd2") for axis in "nchw"},
}

TIU_CV183X = Layout.parse(
    "CV183x TIU descriptor",
    """
    cmd_en:1 cmd_end:1 cmd_id_en:1 cmd_id_tpu:16 cmd_id_gdma:16 cmd_keep:1 cmd_intr_en:1 tsk_typ:4
    tsk_eu_typ:8 tsk_opd_num:2 res_shift:5 left_shift:5 shift_typ:1 rshift_typ:1 res_add:1 relu:1
    left_tran:1 chl_quan:1 tens_mdsum:1 tens_lookup:1 res0_sign:1 opd0_sign:1 opd1_sign:1 opd2_sign:1
    res0_seg:1 opd0_seg:1 opd1_seg:1 opd2_seg:1 opd0_const:1 opd1_const:1 opd2_const:1 nchwstr_same:1
    res0_str:2 opd0_str:2 opd1_str:2 opd2_str:2 opd0_x_ins0:4 opd0_y_ins0:4 opd0_x_ins0_last:4
    opd0_y_ins0_last:4 opd1_x_ins0:4 opd1_y_ins0:4 ins_val:8 ps32_md:2 double_conv:1 _:4 res0_n:12
    res0_c:12 res0_h:12 res0_w:12 res0_addr:24 opd0_addr:24 opd1_addr:16 _:16 opd2_addr:16 opd0_c:12
    opd0_h:12 opd0_w:12 opd1_h:12 opd1_w:12 opd0_up_pad:4 opd0_dn_pad:4 opd0_lf_pad:4 opd0_rt_pad:4
    op_x_str:4 op_y_str:4 ins_fp:16 _:12 opd0_n:12 opd1_n:12 opd1_c:12 opd2_n:12 opd2_c:12 opd2_h:12
    opd2_w:12 quan_m:32 opd_typ:1 fp_round_typ:3 _:8 res0_n_str:16 res0_c_str:16 res0_h_str:16
    res0_w_str:16 res0_b_str:16 opd0_n_str:16 opd0_c_str:16 _:16 opd0_h_str:16 opd0_w_str:16 opd0_b_str:16
    opd1_n_str:16 opd1_c_str:16 opd1_h_str:16 opd1_w_str:16 _:16 opd1_b_str:16 opd2_n_str:16 opd2_c_str:16
    opd2_h_str:16 opd2_w_str:16 opd2_b_str:16 layer_id:28 _:4
    """,
    implied={"relu_value": 0, "cmd_pre_exe": 0, "cmd_pre_exe_typ": 0},
    defaults=_TIU_DEFAULTS,
)

TIU_CV182X = Layout.parse(
    "CV182x TIU descriptor",
    """
    cmd_en:1 cmd_end:1 cmd_id_en:1 cmd_keep:1 cmd_intr_en:1 tsk_typ:4 tsk_eu_typ:5 tsk_opd_num:2
    res_shift:6 left_shift:5 shift_typ:1 rshift_typ:1 _:1 opd_typ:1 chl_quan:1 cmd_id_tpu:16
    cmd_id_gdma:16 quan_m:32 res0_sign:1 opd0_sign:1 opd1_sign:1 opd2_sign:1 res0_seg:2 opd0_seg:2
    opd1_seg:2 opd2_seg:1 ps32_md:2 double_conv:1 left_tran:1 fp_round_typ:1 relu:2 relu_value:8
    cmd_pre_exe_typ:1 res_add:1 _:4 opd0_x_ins0:4 opd0_y_ins0:4 opd0_x_ins0_last:4 opd0_y_ins0_last:4
    opd1_x_ins0:4 opd1_y_ins0:4 _:8 ins_val:16 opd0_up_pad:4 opd0_dn_pad:4 opd0_lf_pad:4 opd0_rt_pad:4
    res0_n:12 res0_c:12 res0_h:12 res0_w:12 op_x_str:5 op_y_str:5 cmd_pre_exe:2 _:4 res0_addr:24
    opd0_addr:24 opd1_addr:16 opd2_addr:16 opd0_const:1 opd1_const:1 opd2_const:1 nchwstr_same:1
    res0_str:2 opd0_str:2 opd1_str:2 opd2_str:2 _:4 opd0_n:12 opd0_c:12 _:8 opd0_h:12 opd0_w:12 opd1_n:12
    opd1_c:12 opd1_h:12 opd1_w:12 opd2_n:12 opd2_c:12 opd2_h:12 opd2_w:12 _:8 layer_id:16 res0_n_str:16
    res0_c_str:16 res0_h_str:16 res0_w_str:16 res0_b_str:16 opd0_n_str:16 _:16 opd0_c_str:16 opd0_h_str:16
    opd0_w_str:16 opd0_b_str:16 opd1_n_str:16 opd1_c_str:16 opd1_h_str:16 _:16 opd1_w_str:16 opd1_b_str:16
    opd2_n_str:16 opd2_c_str:16 opd2_h_str:16 opd2_w_str:16 opd2_b_str:16 _:16
    """,
    implied={"tens_mdsum": 0, "tens_lookup": 0},
    defaults=_TIU_DEFAULTS,
)

# CV183x leaves intra_cmd_paral unused.
TDMA = Layout.parse(
    "TDMA descriptor",
    """
    vld:1 compress_en:1 eod:1 intp_en:1 bar_en:1 check_bf16_value:1 trans_dir:2 _:2 trans_fmt:1
    transpose_md:2 _:1 intra_cmd_paral:1 outstanding_en:1 cmd_id:16 spec_func:3 dst_fmt:2 src_fmt:2
    cmprs_fmt:1 sys_dtype:1 _:4 int8_sign:1 compress_zero_guard:1 int8_rnd_mode:1 wait_id_tpu:16
    wait_id_other_tdma:16 wait_id_sdma:16 const_val:16 src_base:3 mv_lut_idx:1 dst_base:3 mv_lut_base:1
    _:8 dst_h_stride:16 dst_c_stride:16 dst_n_stride:32 src_h_stride:16 src_c_stride:16 src_n_stride:32
    dst_c:16 src_c:16 dst_w:16 dst_h:16 src_w:16 src_h:16 dst_addr:32 src_addr:32 src_n:16 dst_addr:8
    src_addr:8 src_c_stride:16 dst_c_stride:16 compress_bias0:8 compress_bias1:8 layer_id:16
    """,
    defaults={
        "vld": 1,
        "src_fmt": 1,
        "dst_fmt": 1,
        **dict.fromkeys(("src_n", "src_c", "src_h", "src_w", "dst_c", "dst_h", "dst_w"), 1),
    },
)
