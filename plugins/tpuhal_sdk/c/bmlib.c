/* The functions of libbmlib that only read or fill a descriptor, print, or take a variable list of arguments. */
#include "bmlib_runtime.h"
#include "client.h"

#define IS_SET(pointer) OR_REPORT(pointer, "a pointer is null")

#define DESCRIPTOR_FUNCTIONS(suffix, memory, length)                                                       \
    bm_mem_type_t bm_mem_get_type##suffix(memory mem) { return mem.flags.u.mem_type; }                     \
    unsigned long long bm_mem_get_device_addr##suffix(memory mem) { return mem.u.device.device_addr; }     \
    length bm_mem_get_device_size##suffix(memory mem) { return mem.size; }                                 \
    length bm_mem_get_size##suffix(memory mem) { return mem.size; }                                        \
    void *bm_mem_get_system_addr##suffix(memory mem) { return mem.u.system.system_addr; }                  \
    void bm_mem_set_device_addr##suffix(memory *pmem, unsigned long long addr) {                           \
        if (IS_SET(pmem)) pmem->u.device.device_addr = addr, pmem->flags.u.mem_type = BM_MEM_TYPE_DEVICE; \
    }                                                                                                      \
    void bm_mem_set_device_size##suffix(memory *pmem, length size) {                                       \
        if (IS_SET(pmem)) pmem->size = size;                                                            \
    }                                                                                                      \
    void bm_mem_set_system_addr##suffix(memory *pmem, void *addr) {                                        \
        if (IS_SET(pmem)) pmem->u.system.system_addr = addr, pmem->flags.u.mem_type = BM_MEM_TYPE_SYSTEM; \
    }                                                                                                      \
    memory bm_mem_from_device##suffix(unsigned long long addr, length size) {                              \
        return (memory){.u.device.device_addr = addr, .size = size};                                       \
    }                                                                                                      \
    void bm_set_device_mem##suffix(memory *pmem, length size, unsigned long long addr) {                   \
        if (IS_SET(pmem)) *pmem = bm_mem_from_device##suffix(addr, size);                               \
    }

DESCRIPTOR_FUNCTIONS(, bm_device_mem_t, unsigned int)
DESCRIPTOR_FUNCTIONS(_u64, bm_device_mem_u64_t, unsigned long long)

bm_device_mem_t bm_mem_null(void) { return bm_mem_from_device(BM_MEM_ADDR_NULL, 0); }

bm_system_mem_t bm_mem_from_system(void *addr) {
    return (bm_system_mem_t){.u.system.system_addr = addr, .flags.u.mem_type = BM_MEM_TYPE_SYSTEM};
}

static bm_status_t copy_pieces(const char *caller, bm_handle_t handle, bm_device_mem_t mem, bool to_device,
                               int argc, va_list pieces) {
    for (unsigned int done = 0; argc > 0; argc -= 2) {
        void *data = va_arg(pieces, void *);
        unsigned long long size = va_arg(pieces, unsigned long long);
        if (size > mem.size - done) {
            tpuhal_report(caller, "the pieces are longer than the device memory");
            return BM_ERR_PARAM;
        }
        bm_status_t status = to_device ? bm_memcpy_s2d_partial_offset(handle, mem, data, size, done)
                                       : bm_memcpy_d2s_partial_offset(handle, data, mem, size, done);
        if (status != BM_SUCCESS) return status;
        done += size;
    }
    return BM_SUCCESS;
}

bm_status_t bm_memcpy_s2d_gather(bm_handle_t handle, bm_device_mem_t dst, int argc, ...) {
    va_list pieces;
    va_start(pieces, argc);
    bm_status_t status = copy_pieces(__func__, handle, dst, true, argc, pieces);
    va_end(pieces);
    return status;
}

bm_status_t bm_memcpy_d2s_scatter(bm_handle_t handle, bm_device_mem_t src, int argc, ...) {
    va_list pieces;
    va_start(pieces, argc);
    bm_status_t status = copy_pieces(__func__, handle, src, false, argc, pieces);
    va_end(pieces);
    return status;
}

static int log_level = BMLIB_LOG_INFO;

int bmlib_log_get_level(void) { return log_level; }

void bmlib_log_set_level(int level) { log_level = level; }

void bmlib_log(const char *tag, int level, const char *format, ...) {
    va_list values;
    if (level > log_level || !IS_SET(tag && format)) return;
    va_start(values, format);
    printf("[%s] ", tag);
    vprintf(format, values);
    va_end(values);
}
