/* The functions of libcviruntime that only read or fill a tensor, or gather a variable list of arguments. */
#include <stdarg.h>
#include <string.h>

#include "client.h"
#include "cviruntime_extra.h"

char *CVI_NN_TensorName(CVI_TENSOR *tensor) { return IS_TENSOR ? tensor->name : NULL; }
size_t CVI_NN_TensorSize(CVI_TENSOR *tensor) { return IS_TENSOR ? tensor->mem_size : 0; }
size_t CVI_NN_TensorCount(CVI_TENSOR *tensor) { return IS_TENSOR ? tensor->count : 0; }
float CVI_NN_TensorQuantScale(CVI_TENSOR *tensor) { return IS_TENSOR ? tensor->qscale : 0; }
int CVI_NN_TensorQuantZeroPoint(CVI_TENSOR *tensor) { return IS_TENSOR ? tensor->zero_point : 0; }
CVI_SHAPE CVI_NN_TensorShape(CVI_TENSOR *tensor) { return IS_TENSOR ? tensor->shape : (CVI_SHAPE){{0}, 0}; }

void *CVI_NN_TensorPtr(CVI_TENSOR *tensor) {
    if (!IS_TENSOR) return NULL;
    return OR_REPORT(tensor->mem_type == CVI_MEM_SYSTEM, "it is in device memory") ? tensor->sys_mem : NULL;
}

CVI_RC CVI_NN_SetTensorPtr(CVI_TENSOR *tensor, void *mem) {
    if (!IS_TENSOR || !OR_REPORT(mem, "the memory is null")) return CVI_RC_INVALID_ARG;
    tensor->sys_mem = mem, tensor->mem_type = CVI_MEM_SYSTEM;
    return CVI_RC_SUCCESS;
}

CVI_RC CVI_NN_SetTensorPhysicalAddr(CVI_TENSOR *tensor, uint64_t paddr) {
    if (!IS_TENSOR) return CVI_RC_INVALID_ARG;
    tensor->paddr = paddr, tensor->mem_type = CVI_MEM_DEVICE;
    return CVI_RC_SUCCESS;
}

CVI_TENSOR *CVI_NN_GetTensorByName(const char *name, CVI_TENSOR *tensors, int32_t num) {
    if (!OR_REPORT(tensors, "the tensors are null")) return NULL;
    if (name == CVI_NN_DEFAULT_TENSOR) return num == 1 ? tensors : NULL;
    size_t length = strlen(name), compared = length && name[length - 1] == '*' ? length - 1 : length + 1;
    for (int32_t i = 0; i < num; i++) {
        if (!strncmp(tensors[i].name, name, compared)) return &tensors[i];
    }
    return NULL;
}

CVI_RC CVI_NN_SetConfig(CVI_MODEL_HANDLE model, CVI_CONFIG_OPTION option, ...) {
    va_list values;
    va_start(values, option);
    bool has_value = option == OPTION_OUTPUT_ALL_TENSORS || option == OPTION_PROGRAM_INDEX;
    int32_t value = has_value ? va_arg(values, int32_t) : 0;
    va_end(values);
    return tpuhal_set_config(model, option, value);
}

CVI_RC CVI_NN_RunKernelFunc(CVI_KFUNC_HANDLE function, int32_t mem_num, ...) {
    uint64_t addresses[6];
    va_list values;
    if (!OR_REPORT(0 <= mem_num && mem_num <= 6, "there are over six addresses")) return CVI_RC_INVALID_ARG;
    va_start(values, mem_num);
    for (int32_t i = 0; i < mem_num; i++) addresses[i] = va_arg(values, uint64_t);
    va_end(values);
    return tpuhal_run_kernel_func(function, addresses, mem_num);
}

/* The vendor's own tools, such as its model_runner, call these two by their C++ names. */
void show_version(void) __asm__("_Z18showRuntimeVersionv");
void show_version(void) { puts("libcviruntime on tpuhal"); }

void show_file(const char *path) __asm__("_Z18dumpSysfsDebugFilePKc");
void show_file(const char *path) {
    if (!OR_REPORT(path, "the path is null")) return;
    printf("dump %s\n", path);
    FILE *file = fopen(path, "r");
    if (!file) return; /* These are the driver's statistics, which only a board has. */
    for (int letter; (letter = fgetc(file)) != EOF;) putchar(letter);
    fclose(file);
}
