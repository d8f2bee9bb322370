"""The tables of a bmodel, and the numbers that they use."""

from tpuhal.formats.flatbuffer import Schema
from tpuhal.numerics import DType

SCHEMA = Schema(
    Model="""type:string! version:string! time:string! chip:string! net:[Net]! neuron_size:u64
        kernel_module:KernelModule device_num:u32 cpuop_module:CpuopModule bmodel_type:u32
        lib_backend:blob""",
    KernelModule="file_name:string! binary:blob! mode:i32",
    CpuopModule="file_name:string! binary:blob!",
    Net="""name:string! net_static:[Obsolete] net_dynamic:[Obsolete] parameter:[NetParameter]
        cascade:Cascade addr_mode:i32""",
    Obsolete="",
    Cascade="device_id:u32 step:u32 main_name:string",
    NetParameter="""input_tensor:[Tensor]! output_tensor:[Tensor]! ctx_addr:u64 ctx_size:u64
        coeff_mem:CoeffMem is_dynamic:i32 n_dynamic:i32 h_w_dynamic:i32 cmd_group:[CmdGroup] net_profile:blob
        stage_ir:[StageIR] binary_ir:blob sub_net:[SubNet] cpu_mem_size:u32 ctx_sizes:[u64] net_stat:blob
        core_num:u32 io_addr:u64 io_size:u64 tensor_loc:blob dynamic_ctx_addr:u64 dynamic_coeff_offset:u64
        dynamic_combined_coeff_offset:u64""",
    StageIR="ir_info_len:u32 height_high:i32 height_low:i32 width_high:i32 width_low:i32",
    CoeffMem="""address:u64 check_code:bytes binary_coeff:blob location:[Location] encrypt_mode:i32
        decrypt_size:u64""",
    Location="name:string! offset:u64 size:u64",
    Tensor="""name:string! data_type:u32 gmem_stmode:i32 device_addr:u64 size:u64 shape:[Shape] mem_type:u32
        scale:f32=1 cpu_addr:u32 pad_h:u32 zero_point:i32 hidden:i32 index:i32 relentry:(u32,u32,u32)""",
    Shape="dim:[u64]",
    SubNet="""subnet_mode:i32 cmd_group:[CmdGroup] cpu_param:[CpuParam] input_tensor:[Tensor]
        output_tensor:[Tensor] is_dynamic:i32 ir_offset:u32 ir_len:u32 n_dynamic:i32 h_w_dynamic:i32 id:i32=-1
        next_subnet_ids:[i32] merge_param:MergeParam switch_param:SwitchParam core_commands:[CoreCommands]
        run_core:u32""",
    CoreCommands="gdma_tiu_commands:[CmdGroup] sdma_commands:[blob] hau_commands:[blob] cdma_commands:[blob]",
    CmdGroup="""bdc_num:u32 gdma_num:u32 binary_bdc:blob binary_gdma:blob bdc_cmd_byte:u32 gdma_cmd_byte:u32
        reloc_entries:[(u32,u32,u32)]""",
    CpuParam="op_type:i32 binary_param:blob cpu_const:[CpuConst] is_custom:i32",
    CpuConst="name:string const_data:blob check_code:bytes",
    MergeParam="output_from:[OutputFrom]",
    OutputFrom="indice:[i32]",
    SwitchParam="output_from:[i32] output_branch:[i32]",
)

_LABELS = ("f32", "f16", "i8", "u8", "i16", "u16", "i32", "u32", "bf16", "i4", "u4")
DTYPES = (*map(DType, _LABELS), None, DType.F8E5M2, DType.F8E4M3)

TPU, CPU, MERGE, SWITCH = range(4)
ON_DEVICE, ON_HOST = 1, 2

# Engines whose commands come in counted groups, with their names in CmdGroup; and those that have lists.
GROUPED_ENGINES = {"tiu": "bdc", "gdma": "gdma"}
LISTED_ENGINES = ("sdma", "hau", "cdma")

NO_MODULE = {"file_name": "", "binary": b""}
# The key in a subnet's `extra` for what is left of its CpuParam tables.
CPU_LAYERS = "cpu_layers"
