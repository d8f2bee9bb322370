"""The bit fields of GDMA commands, from bit 0 up. `[a|b]` is `a` on BM1684X and `b` on BM1688."""


def _head(second_format: str = "_", register: str = "_") -> str:
    return f"""intr_en:1 stride_enable:1 nchw_copy:1 cmd_short:1
        [decompress_enable:1 cmd_id_en:4 cmd_id:20|_:25] _:3 cmd_type:4 cmd_special_function:3
        fill_constant_en:1 src_data_format:3 {second_format}:3 _:18
        [cmd_id_dep:20 _:12|cmd_id_dep:24 {register}:8]"""


def _strides(operand: str, axes: str = "nchw") -> str:
    return " ".join(f"{operand}_{axis}stride:32" for axis in axes)


def _sizes(operand: str, axes: str = "nchw") -> str:
    return " ".join(f"{operand}_{axis}size:16" for axis in axes)


def _short_matrix(outer: str, local: str) -> str:
    return f"""{_head()} {_strides(outer, "h")} {_strides(local, "nc")} {_sizes(outer, "hw")}
        {_sizes(local, "ncw")} _:16 {_ADDRESSES} _:32 localmem_mask:64"""


_ADDRESSES = "src_addr:40 _:24 dst_addr:40 _:24"
_SIZES = f"{_sizes('src')} {_sizes('dst')}"
_TENSORS = f"constant_value:32 {_strides('src')} {_strides('dst')} {_SIZES} {_ADDRESSES}"

LONG = {
    "tensor": f"{_head()} {_TENSORS} _:64 localmem_mask:64",
    "masked": f"{_head('mask_data_format')} {_TENSORS} mask_addr:40 _:24 localmem_mask:64",
    "nonzero": f"{_head('index_data_format')} {_TENSORS} _:64 localmem_mask:64",
    "indexed": f"""{_head()} constant_value:32 {_strides("src", "ch")} {_strides("dst", "ch")}
        {_strides("index", "ch")} _:16 src_csize:16 src_hsize:32 src_wsize:16 dst_csize:16 dst_hsize:32
        dst_wsize:16 index_csize:16 index_hsize:32 {_ADDRESSES} index_addr:40 _:24 localmem_mask:64""",
    "compressed": f"""{_head()} constant_value:32 {_strides("src", "nch")} {_strides("dst", "nch")}
        {_strides("meta", "nc")} {_sizes("src")} meta_hstride:32 bias0:8 bias1:8 is_sign:1 zguard:1 _:14
        {_ADDRESSES} meta_addr:40 _:24 localmem_mask:64""",
}

SHORT = {
    "matrix_load": _short_matrix("src", "dst"),
    "matrix_store": _short_matrix("dst", "src"),
    "masked": f"{_head('mask_data_format')} {_SIZES} {_ADDRESSES} mask_addr:40 _:120",
    "general": f"{_head()} constant_value:32 src_cstride:32 dst_csize:16 _:16 {_ADDRESSES} localmem_mask:64",
    "nonzero": f"{_head('index_data_format')} dst_nstride:32 {_sizes('src')} {_ADDRESSES} _:64",
}

ONLY = {
    "sys": f"{_head(register='reg_idx')} constant_value:32",
    "message": f"{_head()} msg_id:7 _:1 msg_count:8 _:16",
}
