/* libbmlib on tpuhal: devices, their memory, copies and syncs. Every call has finished when it returns. */
#ifndef TPUHAL_BMLIB_RUNTIME_H
#define TPUHAL_BMLIB_RUNTIME_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    BM_SUCCESS, BM_ERR_DEVNOTREADY, BM_ERR_FAILURE, BM_ERR_TIMEOUT, BM_ERR_PARAM,
    BM_ERR_NOMEM, BM_ERR_DATA, BM_ERR_BUSY, BM_ERR_NOFEATURE, BM_NOT_SUPPORTED
} bm_status_t;

typedef enum {
    BM_MEM_TYPE_DEVICE, BM_MEM_TYPE_HOST, BM_MEM_TYPE_SYSTEM, BM_MEM_TYPE_INT8_DEVICE, BM_MEM_TYPE_INVALID
} bm_mem_type_t;

typedef struct bm_context *bm_handle_t;

typedef union {
    struct { bm_mem_type_t mem_type : 3; unsigned int gmem_heapid : 3; unsigned int reserved : 26; } u;
    unsigned int rawflags;
} bm_mem_flags_t;

/* Bytes on a device or in the system. Any part of an allocation has a valid descriptor. */
typedef struct bm_mem_desc {
    union {
        struct { unsigned long device_addr; unsigned int reserved; int dmabuf_fd; } device;
        struct { void *system_addr; unsigned int reserved0; int reserved1; } system;
    } u;
    bm_mem_flags_t flags;
    unsigned int size;
} bm_mem_desc_t;
typedef struct bm_mem_desc bm_device_mem_t;
typedef struct bm_mem_desc bm_system_mem_t;

typedef struct bm_mem_desc_u64 {
    union {
        struct { unsigned long device_addr; unsigned int reserved; int dmabuf_fd; } device;
        struct { void *system_addr; unsigned int reserved0; int reserved1; } system;
    } u;
    bm_mem_flags_t flags;
    unsigned long long size;
} bm_mem_desc_u64_t;
typedef struct bm_mem_desc_u64 bm_device_mem_u64_t;
typedef struct bm_mem_desc_u64 bm_system_mem_u64_t;

/* In megabytes. */
struct bm_heap_stat { unsigned int mem_total, mem_avail, mem_used; };
typedef struct bm_dev_stat {
    int mem_total, mem_used, tpu_util, heap_num;
    struct bm_heap_stat heap_stat[4];
} bm_dev_stat_t;

typedef struct bm_heap_stat_byte {
    unsigned int heap_id;
    unsigned long long mem_total, mem_avail, mem_used, mem_start_addr;
} bm_heap_stat_byte_t;

struct bm_misc_info {
    int pcie_soc_mode, ddr_ecc_enable;
    long long ddr0a_size, ddr0b_size, ddr1_size, ddr2_size;
    unsigned int chipid;
    unsigned long chipid_bit_mask;
    unsigned int driver_version;
    int domain_bdf, board_version, a53_enable, dyn_enable;
};

#define BM_MEM_ADDR_NULL (0xfffffffff)
#define BM_MEM_NULL (bm_mem_null())
#define BM_CHECK_RET(call) do { if ((call) != BM_SUCCESS) return BM_ERR_FAILURE; } while (0)

#define BMLIB_LOG_QUIET -8
#define BMLIB_LOG_PANIC 0
#define BMLIB_LOG_FATAL 8
#define BMLIB_LOG_ERROR 16
#define BMLIB_LOG_WARNING 24
#define BMLIB_LOG_INFO 32
#define BMLIB_LOG_VERBOSE 40
#define BMLIB_LOG_DEBUG 48
#define BMLIB_LOG_TRACE 56
void bmlib_log(const char *tag, int level, const char *format, ...);
int bmlib_log_get_level(void);
void bmlib_log_set_level(int level);

/* Devices. Each is a card of its own, with one heap. */
bm_status_t bm_dev_getcount(int *result);
bm_status_t bm_dev_query(int devid);
bm_status_t bm_dev_request(bm_handle_t *result, int devid);
void bm_dev_free(bm_handle_t handle);
int bm_get_devid(bm_handle_t handle);
bm_status_t bm_get_chipid(bm_handle_t handle, unsigned int *result);
bm_status_t bm_get_misc_info(bm_handle_t handle, struct bm_misc_info *result);
bm_status_t bm_get_tpu_scalar_num(bm_handle_t handle, unsigned int *result);
bm_status_t bm_get_card_id(bm_handle_t handle, unsigned int *result);
bm_status_t bm_get_card_num(unsigned int *result);
bm_status_t bm_get_chip_num_from_card(unsigned int devid, unsigned int *chip_num,
    unsigned int *dev_start_index);
bm_status_t bm_get_stat(bm_handle_t handle, bm_dev_stat_t *result);
bm_status_t bm_get_gmem_total_heap_num(bm_handle_t handle, unsigned int *result);
bm_status_t bm_get_gmem_heap_stat_byte_by_id(bm_handle_t handle, bm_heap_stat_byte_t *result,
    unsigned int heap_id);

/* Syncs, which have nothing to wait for. */
void bm_flush(bm_handle_t handle);
bm_status_t bm_device_sync(bm_handle_t handle);
bm_status_t bm_handle_sync(bm_handle_t handle);
bm_status_t bm_handle_sync_from_core(bm_handle_t handle, int core_id);
bm_status_t bm_thread_sync(bm_handle_t handle);
bm_status_t bm_thread_sync_from_core(bm_handle_t handle, int core_id);
bm_status_t bm_sync_api(bm_handle_t handle);
bm_status_t bm_set_sync_timeout(bm_handle_t handle, int timeout);

/* Descriptors. These touch no device. */
bm_mem_type_t bm_mem_get_type(bm_device_mem_t mem);
unsigned long long bm_mem_get_device_addr(bm_device_mem_t mem);
unsigned int bm_mem_get_device_size(bm_device_mem_t mem);
void *bm_mem_get_system_addr(bm_device_mem_t mem);
void bm_mem_set_device_addr(bm_device_mem_t *pmem, unsigned long long addr);
void bm_mem_set_device_size(bm_device_mem_t *pmem, unsigned int size);
void bm_mem_set_system_addr(bm_device_mem_t *pmem, void *addr);
void bm_set_device_mem(bm_device_mem_t *pmem, unsigned int size, unsigned long long addr);
bm_device_mem_t bm_mem_from_device(unsigned long long addr, unsigned int size);

/* Allocation. A dword is four bytes, and a neuron tensor holds floats. */
bm_status_t bm_malloc_device_byte(bm_handle_t handle, bm_device_mem_t *pmem, unsigned int size);
bm_status_t bm_malloc_device_byte_heap(bm_handle_t handle, bm_device_mem_t *pmem, int heap_id,
    unsigned int size);
bm_status_t bm_malloc_device_byte_heap_mask(bm_handle_t handle, bm_device_mem_t *pmem, int heap_id,
    unsigned int size);
void bm_free_device(bm_handle_t handle, bm_device_mem_t mem);
bm_status_t bm_get_gmem_heap_id(bm_handle_t handle, bm_device_mem_t *pmem, unsigned int *result);

/* Copies between the system and a device. Without a size, that of the device memory counts. */
bm_status_t bm_memcpy_s2d(bm_handle_t handle, bm_device_mem_t dst, void *src);
bm_status_t bm_memcpy_s2d_partial(bm_handle_t handle, bm_device_mem_t dst, void *src, unsigned int size);
bm_status_t bm_memcpy_s2d_partial_offset(bm_handle_t handle, bm_device_mem_t dst, void *src,
    unsigned int size, unsigned int offset);
bm_status_t bm_memcpy_d2s(bm_handle_t handle, void *dst, bm_device_mem_t src);
bm_status_t bm_memcpy_d2s_partial(bm_handle_t handle, void *dst, bm_device_mem_t src, unsigned int size);
bm_status_t bm_memcpy_d2s_partial_offset(bm_handle_t handle, void *dst, bm_device_mem_t src,
    unsigned int size, unsigned int offset);

/* Copies in pieces, which lie end to end on the device. `argc` counts the arguments that follow: a pointer
   and an unsigned long long length for each piece. */
bm_status_t bm_memcpy_s2d_gather(bm_handle_t handle, bm_device_mem_t dst, int argc, ...);
bm_status_t bm_memcpy_d2s_scatter(bm_handle_t handle, bm_device_mem_t src, int argc, ...);

/* On a device. `mode` is the number of bytes in the value, from 1 to 4. */
bm_status_t bm_memcpy_d2d_byte(bm_handle_t handle, bm_device_mem_t dst, size_t dst_offset,
    bm_device_mem_t src, size_t src_offset, size_t size);
bm_status_t bm_memset_device_ext(bm_handle_t handle, void *pattern, int mode, bm_device_mem_t mem);

/* Mappings. They are always coherent, so flushing and invalidating only check their arguments. */
bm_status_t bm_mem_mmap_device_mem(bm_handle_t handle, bm_device_mem_t *dmem, unsigned long long *vmem);
bm_status_t bm_mem_mmap_device_mem_no_cache(bm_handle_t handle, bm_device_mem_t *dmem,
    unsigned long long *vmem);
bm_status_t bm_mem_flush_device_mem(bm_handle_t handle, bm_device_mem_t *dmem);
bm_status_t bm_mem_flush_partial_device_mem(bm_handle_t handle, bm_device_mem_t *dmem, unsigned int offset,
    unsigned int len);
bm_status_t bm_mem_invalidate_device_mem(bm_handle_t handle, bm_device_mem_t *dmem);
bm_status_t bm_mem_invalidate_partial_device_mem(bm_handle_t handle, bm_device_mem_t *dmem,
    unsigned int offset, unsigned int len);

/* The same for more than 4 GB. */
bm_mem_type_t bm_mem_get_type_u64(bm_device_mem_u64_t mem);
unsigned long long bm_mem_get_device_addr_u64(bm_device_mem_u64_t mem);
unsigned long long bm_mem_get_device_size_u64(bm_device_mem_u64_t mem);
void *bm_mem_get_system_addr_u64(bm_device_mem_u64_t mem);
void bm_mem_set_device_addr_u64(bm_device_mem_u64_t *pmem, unsigned long long addr);
void bm_mem_set_device_size_u64(bm_device_mem_u64_t *pmem, unsigned long long size);
void bm_mem_set_system_addr_u64(bm_device_mem_u64_t *pmem, void *addr);
void bm_set_device_mem_u64(bm_device_mem_u64_t *pmem, unsigned long long size, unsigned long long addr);
bm_device_mem_u64_t bm_mem_from_device_u64(unsigned long long addr, unsigned long long size);
bm_status_t bm_malloc_device_byte_u64(bm_handle_t handle, bm_device_mem_u64_t *pmem, unsigned long long size);
bm_status_t bm_malloc_device_byte_heap_u64(bm_handle_t handle, bm_device_mem_u64_t *pmem, int heap_id,
    unsigned long long size);
bm_status_t bm_malloc_device_byte_heap_mask_u64(bm_handle_t handle, bm_device_mem_u64_t *pmem, int heap_id,
    unsigned long long size);
void bm_free_device_u64(bm_handle_t handle, bm_device_mem_u64_t mem);
bm_status_t bm_get_gmem_heap_id_u64(bm_handle_t handle, bm_device_mem_u64_t *pmem, unsigned int *result);
bm_status_t bm_memcpy_s2d_u64(bm_handle_t handle, bm_device_mem_u64_t dst, void *src);
bm_status_t bm_memcpy_s2d_partial_u64(bm_handle_t handle, bm_device_mem_u64_t dst, void *src,
    unsigned long long size);
bm_status_t bm_memcpy_s2d_partial_offset_u64(bm_handle_t handle, bm_device_mem_u64_t dst, void *src,
    unsigned long long size, unsigned long long offset);
bm_status_t bm_memcpy_d2s_u64(bm_handle_t handle, void *dst, bm_device_mem_u64_t src);
bm_status_t bm_memcpy_d2s_partial_u64(bm_handle_t handle, void *dst, bm_device_mem_u64_t src,
    unsigned long long size);
bm_status_t bm_memcpy_d2s_partial_offset_u64(bm_handle_t handle, void *dst, bm_device_mem_u64_t src,
    unsigned long long size, unsigned long long offset);
bm_status_t bm_memcpy_d2d_byte_u64(bm_handle_t handle, bm_device_mem_u64_t dst,
    unsigned long long dst_offset, bm_device_mem_u64_t src, unsigned long long src_offset,
    unsigned long long size);
bm_status_t bm_memset_device_ext_u64(bm_handle_t handle, void *pattern, int mode, bm_device_mem_u64_t mem);
bm_status_t bm_mem_mmap_device_mem_u64(bm_handle_t handle, bm_device_mem_u64_t *dmem,
    unsigned long long *vmem);
bm_status_t bm_mem_mmap_device_mem_no_cache_u64(bm_handle_t handle, bm_device_mem_u64_t *dmem,
    unsigned long long *vmem);
bm_status_t bm_mem_flush_device_mem_u64(bm_handle_t handle, bm_device_mem_u64_t *dmem);
bm_status_t bm_mem_flush_partial_device_mem_u64(bm_handle_t handle, bm_device_mem_u64_t *dmem,
    unsigned long long offset, unsigned long long len);
bm_status_t bm_mem_invalidate_device_mem_u64(bm_handle_t handle, bm_device_mem_u64_t *dmem);
bm_status_t bm_mem_invalidate_partial_device_mem_u64(bm_handle_t handle, bm_device_mem_u64_t *dmem,
    unsigned long long offset, unsigned long long len);

bm_device_mem_t bm_mem_null(void);
bm_system_mem_t bm_mem_from_system(void *addr);
bm_status_t bm_malloc_device_dword(bm_handle_t handle, bm_device_mem_t *pmem, int dwords);
bm_status_t bm_malloc_device_dword_u64(bm_handle_t handle, bm_device_mem_u64_t *pmem,
    unsigned long long dwords);
bm_status_t bm_malloc_neuron_device(bm_handle_t handle, bm_device_mem_t *pmem, int n, int c, int h, int w);
bm_status_t bm_malloc_neuron_device_u64(bm_handle_t handle, bm_device_mem_u64_t *pmem, unsigned long long n,
    unsigned long long c, unsigned long long h, unsigned long long w);
bm_status_t bm_malloc_device_mem(bm_handle_t handle, unsigned long long *paddr, int heap_id,
    unsigned long long size);
bm_status_t bm_malloc_device_mem_mask(bm_handle_t handle, unsigned long long *paddr, int heap_id,
    unsigned long long size);
void bm_free_device_mem(bm_handle_t handle, unsigned long long paddr);
bm_status_t bm_mem_unmap_device_mem(bm_handle_t handle, void *vmem, int size);
bm_status_t bm_mem_unmap_device_mem_u64(bm_handle_t handle, void *vmem, unsigned long long size);
bm_status_t bm_mem_vir_to_phy(bm_handle_t handle, unsigned long long vmem, unsigned long long *result);
bm_status_t bm_memset_device(bm_handle_t handle, const int value, bm_device_mem_t mem);

/* Offsets count bytes, and strides count elements of `format_size` bytes. */
bm_status_t bm_memcpy_d2d(bm_handle_t handle, bm_device_mem_t dst, int dst_offset, bm_device_mem_t src,
    int src_offset, int dwords);
bm_status_t bm_memcpy_d2d_u64(bm_handle_t handle, bm_device_mem_u64_t dst, unsigned long long dst_offset,
    bm_device_mem_u64_t src, unsigned long long src_offset, unsigned long long dwords);
bm_status_t bm_memcpy_d2d_with_core(bm_handle_t handle, bm_device_mem_t dst, int dst_offset,
    bm_device_mem_t src, int src_offset, int dwords, int core_id);
bm_status_t bm_memcpy_d2d_byte_with_core(bm_handle_t handle, bm_device_mem_t dst, size_t dst_offset,
    bm_device_mem_t src, size_t src_offset, size_t size, int core_id);
bm_status_t bm_memcpy_d2d_stride(bm_handle_t handle, bm_device_mem_t dst, int dst_stride,
    bm_device_mem_t src, int src_stride, int count, int format_size);
bm_status_t bm_memcpy_d2d_stride_u64(bm_handle_t handle, bm_device_mem_u64_t dst,
    unsigned long long dst_stride, bm_device_mem_u64_t src, unsigned long long src_stride,
    unsigned long long count, int format_size);
bm_status_t bm_memcpy_d2d_stride_with_core(bm_handle_t handle, bm_device_mem_t dst, int dst_stride,
    bm_device_mem_t src, int src_stride, int count, int format_size, int core_id);

/* Sending the messages of a launch record. tpuhal knows no other functions. */
typedef int tpu_kernel_function_t;
bm_status_t tpu_kernel_launch(bm_handle_t handle, tpu_kernel_function_t function, void *args, size_t size);
bm_status_t tpu_kernel_launch_from_core(bm_handle_t handle, tpu_kernel_function_t function, void *args,
    size_t size, int core_id);
bm_status_t tpu_kernel_launch_async(bm_handle_t handle, tpu_kernel_function_t function, void *args,
    size_t size);
bm_status_t tpu_kernel_launch_async_from_core(bm_handle_t handle, tpu_kernel_function_t function, void *args,
    size_t size, int core_id);
bm_status_t tpu_kernel_sync(bm_handle_t handle);

/* Between devices. */
bm_status_t bm_memcpy_p2p(bm_handle_t handle, bm_device_mem_t src, bm_handle_t dst_handle,
    bm_device_mem_t dst);
bm_status_t bm_memcpy_c2c(bm_handle_t handle, bm_handle_t dst_handle, bm_device_mem_t src,
    bm_device_mem_t dst, bool force_dst_cdma);

#ifdef __cplusplus
}
#endif
#endif
