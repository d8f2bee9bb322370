/* libcviruntime on tpuhal: device memory, and commands that a program builds itself. */
#ifndef TPUHAL_CVIRUNTIME_CONTEXT_H
#define TPUHAL_CVIRUNTIME_CONTEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "cvitpu_debug.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void *CVI_RT_HANDLE;
typedef void *CVI_RT_SHANDLE;
typedef void *CVI_RT_KHANDLE;
typedef void *CVI_RT_MEM;

/* The base registers. */
typedef struct {
    uint64_t gaddr_base0, gaddr_base1, gaddr_base2, gaddr_base3, gaddr_base4, gaddr_base5, gaddr_base6,
    gaddr_base7;
} CVI_RT_ARRAYBASE;

typedef enum {
    CVI_ALLOC_WEIGHT, CVI_ALLOC_PROGRAM, CVI_ALLOC_NEURON, CVI_ALLOC_SHARED, CVI_ALLOC_DMABUF,
    CVI_ALLOC_UNKNOWN
} CVI_ALLOC_TYPE;
typedef CVI_RT_MEM (*CVI_MEM_ALLOC_CB)(CVI_RT_HANDLE, uint64_t, CVI_ALLOC_TYPE, const char *);
typedef void (*CVI_MEM_FREE_CB)(CVI_RT_HANDLE, CVI_RT_MEM);

CVI_RC CVI_RT_Init(CVI_RT_HANDLE *result);
CVI_RC CVI_RT_DeInit(CVI_RT_HANDLE context);

/* A kernel handle is a cvk_context_t of the vendor's open libcvikernel, which the program must find. */
CVI_RT_KHANDLE CVI_RT_RegisterKernel(CVI_RT_HANDLE context, uint32_t cmdbuf_size);
CVI_RC CVI_RT_UnRegisterKernel(CVI_RT_KHANDLE kernel);
CVI_RC CVI_RT_Submit(CVI_RT_KHANDLE kernel);
CVI_RC CVI_RT_SubmitAsync(CVI_RT_KHANDLE kernel, uint8_t submit_previous);
CVI_RC CVI_RT_WaitForAsync(CVI_RT_KHANDLE kernel);
CVI_RC CVI_RT_SetBaseReg(CVI_RT_HANDLE context, uint32_t index, uint64_t address);

/* Commands that are kept, to be run many times. */
CVI_RC CVI_RT_LoadCmdbuf(CVI_RT_HANDLE context, uint8_t *cmdbuf, uint64_t size, uint64_t base0,
    uint64_t base1, bool enable_pmu, CVI_RT_MEM *result);
CVI_RC CVI_RT_RunCmdbuf(CVI_RT_HANDLE context, CVI_RT_MEM mem, uint64_t base2, uint64_t base3);
CVI_RC CVI_RT_RunCmdbufEx(CVI_RT_HANDLE context, CVI_RT_MEM mem, CVI_RT_ARRAYBASE *bases);

/* Memory. It is always coherent, so flushing and invalidating only check their arguments. */
CVI_RT_MEM CVI_RT_MemAlloc(CVI_RT_HANDLE context, uint64_t size);
CVI_RT_MEM CVI_RT_MemPreAlloc(CVI_RT_MEM mem, uint64_t offset, uint64_t size);
void CVI_RT_MemFree(CVI_RT_HANDLE context, CVI_RT_MEM mem);
void CVI_RT_MemFreeEx(uint64_t paddr);
uint64_t CVI_RT_MemGetSize(CVI_RT_MEM mem);
uint64_t CVI_RT_MemGetPAddr(CVI_RT_MEM mem);
uint8_t *CVI_RT_MemGetVAddr(CVI_RT_MEM mem);
int32_t CVI_RT_MemIncRef(CVI_RT_MEM mem);
int32_t CVI_RT_MemDecRef(CVI_RT_MEM mem);
CVI_RC CVI_RT_MemCopyS2D(CVI_RT_HANDLE context, CVI_RT_MEM mem, uint8_t *src);
CVI_RC CVI_RT_MemCopyS2DEx(CVI_RT_HANDLE context, CVI_RT_MEM mem, uint64_t offset, uint64_t size,
    uint8_t *src);
CVI_RC CVI_RT_MemCopyD2S(CVI_RT_HANDLE context, uint8_t *dst, CVI_RT_MEM mem);
CVI_RC CVI_RT_MemFlush(CVI_RT_HANDLE context, CVI_RT_MEM mem);
CVI_RC CVI_RT_MemInvld(CVI_RT_HANDLE context, CVI_RT_MEM mem);
CVI_RC CVI_RT_MemFlushEx(CVI_RT_HANDLE context, CVI_RT_MEM mem, uint64_t size);
CVI_RC CVI_RT_MemInvldEx(CVI_RT_HANDLE context, CVI_RT_MEM mem, uint64_t size);

/* The callbacks give and take the memory of models' inputs and outputs. */
CVI_RC CVI_RT_Global_SetMemAllocCallback(CVI_MEM_ALLOC_CB allocate, CVI_MEM_FREE_CB release);
void CVI_RT_Global_ResetMemAllocCallback(void);

/* Not on tpuhal: each fails, and says so. */
CVI_RC CVI_RT_LoadDmabuf(CVI_RT_HANDLE context, CVI_RT_MEM dmabuf, uint64_t size, uint64_t base0,
    uint64_t base1, bool enable_pmu, CVI_RT_MEM *result);
CVI_RC CVI_RT_LoadCmdbufTee(CVI_RT_HANDLE context, uint8_t *cmdbuf, size_t size, uint64_t neurons,
    uint64_t weights, uint32_t weight_len, CVI_RT_MEM *result);
CVI_RC CVI_RT_RunCmdbufTee(CVI_RT_HANDLE context, CVI_RT_MEM mem, CVI_RT_ARRAYBASE *bases);
CVI_RC CVI_RT_ParsePmuBuf(CVI_RT_MEM mem, uint8_t **buf_start, uint32_t *buf_len);

#ifdef __cplusplus
}
#endif
#endif
