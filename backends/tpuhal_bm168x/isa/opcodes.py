"""Every instruction's name and number. `[a|b]` is `a` on BM1684X and `b` on BM1688."""

_SHARED_ARITHMETIC = """mul=0 add=2 sub=3 max=4 min=5 and=7 or=8 xor=9 div=12 add_satu=15 sub_satu=16
    mul_satu=20"""

# Prefix, opcode, forms, then each variant's name and number. A form in `tiu_forms.SHORT` has a long one too.
TIU = (
    ("conv", 0, "conv", "normal=0 [wrq=1 wrqrelu=2|]"),
    (
        "pord",
        1,
        "pord",
        """depthwise=0 avgpooling=1 maxpooling=4 roi_depthwise=5 roi_avgpooling=6 roi_maxpooling=7
        [depthwise_relu=2|minpooling=3 roi_minpooling=8]""",
    ),
    ("mm", 2, "mm", "normal=1 [wrq=2 wrqrelu=3|]"),
    ("mm2", 2, "mm2", "nn=4 nt=5 tt=6"),
    (
        "arith",
        3,
        "arith",
        f"""{_SHARED_ARITHMETIC} not=1 logic_shift=6 select_great=10 select_equal=11 select_less=13 cast=14
        mac=18 copy=19 arith_shift=21 rotate_shift=22 abs=26 fsub_abs=27 get_first_one=29 get_first_zero=30
        [clamp=17 mul_dhr=23 copy_mb=28|]""",
    ),
    ("arith", 3, "sequence", "[eu_index=24 lane_index=25|]"),
    ("quant", 4, "quant", "rq0=0 rq1=1 dq0=3 dq1=4 [rq2=2 dq2=5|]"),
    ("tsbc", 5, "tsbc", "cw_ts=0 wc_ts=1 l_copy=2 l_bc=3 s_bc=4 s_distribute=5"),
    (
        "sg",
        6,
        "sg",
        """pl_gather_d1coor=0 pl_gather_d2coor=1 pl_scatter_d1coor=3 pl_scatter_d2coor=4
        pe_s_gather_d1coor=5 pe_s_scatter_d1coor=6 pe_s_mask_select=8 pe_s_nonzero=9 pe_s_gather_hzd=13
        pe_s_scatter_hzd=14 pe_s_mask_selhzd=15 pe_s_nonzero_hzd=16
        [pl_gather_rec=2 pe_m_gather_d1coor=7 pe_s_scatter_pp_d1coor=10
        pl_gather_perw=11 pl_scatter_perw=12|]""",
    ),
    ("sgl", 6, "sgl", "pe_s_gather_line=17 pe_s_scatter_line=18 [pe_s_mask_select_line=19|]"),
    ("sfu", 9, "sfu", "taylor_4x=12 taylor=13 normalize=15 rsqrt=17"),
    ("lin", 10, "lin", "mac=1 square_sum=20 square_diff=21"),
    ("sys", 12, "registers", "[|wr_imm=0]"),
    ("cmp", 13, "cmp", "gt_and_sel_gt=22 sel_gt=23 sel_eq=24 lt_and_sel_lt=25 sel_lt=26"),
    ("vc", 14, "vc", f"{_SHARED_ARITHMETIC} select_gt=10 select_eq=11 select_lt=13 [mul_dhr=23|]"),
    (
        "sys",
        15,
        "sys",
        "spb=1 swr=2 swr_from_lmem=3 swr_collect_from_lmem=4 nop=30 end=31 [intr_barrier=0 data_barrier=5|]",
    ),
    ("sys", 15, "message", "[|send_msg=8 wait_msg=9]"),
)

# Here the long form comes first, then the short ones. A variant with no name is called by its prefix.
GDMA = (
    (
        "dma.tensor",
        0,
        "tensor",
        "=0 transpose=1 collect=2 broadcast=3 distribute=4 [4bank_copy=5 4bank_broadcast=6|]",
    ),
    ("dma.matrix", 1, "tensor [matrix_load matrix_store|]", "=0 transpose=1"),
    ("dma.masked_select", 2, "masked [masked|]", "=0 [|ncw=1]"),
    ("dma.general", 3, "tensor [general|]", "=0 broadcast=1"),
    ("dma.cw_transpose", 4, "tensor", "=0"),
    ("dma.nonzero", 5, "nonzero [nonzero|]", "=0"),
    ("dma.sys", 6, "sys", "end=0 nop=1 [|wr_imm=2]"),
    ("dma.sys", 6, "message", "[|send_msg=3 wait_msg=4]"),
    ("dma.gather", 7, "indexed", "=0"),
    ("dma.scatter", 8, "indexed", "=0"),
    ("dma.reverse", 9, "tensor", "[|w=0 h=1 c=2 n=3]"),
    ("dma.compress", 10, "compressed", "[|=0 random_access=1]"),
    ("dma.decompress", 11, "compressed", "[|=0 random_access=1]"),
)
