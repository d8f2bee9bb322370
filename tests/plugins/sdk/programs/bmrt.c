/* bmrt SCENARIO MODEL [OTHER_MODEL] */
#include <bmruntime_legacy.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

bm_status_t bm_get_chip_temp(bm_handle_t, unsigned *);

static bm_handle_t device;
static void *runtime;
static const bm_net_info_t *net;

static void *add_with_own_tensors(void *start) {
    float values[COUNT];
    bm_tensor_t inputs[2], output;
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < 2; i++) {
            CHECK(bmrt_tensor(&inputs[i], runtime, BM_FLOAT32, net->stages[0].input_shapes[i]));
            CHECK(!bm_memcpy_s2d(device, inputs[i].device_mem, ramp(values, i ? round : (long)start)));
        }
        CHECK(bmrt_launch_tensor(runtime, "add", inputs, 2, &output, 1) && !bm_thread_sync(device));
        CHECK(bmrt_tensor_bytesize(&output) == BYTES && !bm_memcpy_d2s(device, values, output.device_mem));
        CHECK(is_sum(values, (long)start + round, 2));
        for (int i = 0; i < 3; i++) bm_free_device(device, i < 2 ? inputs[i].device_mem : output.device_mem);
    }
    return NULL;
}

static void add_in_the_stages_memory(void) {
    const bm_stage_info_t *stage = net->stages;
    float values[COUNT];
    bm_tensor_t inputs[2], output;
    bmrt_tensor_with_device(&output, stage->output_mems[0], BM_FLOAT32, stage->output_shapes[0]);
    for (int i = 0; i < 2; i++) {
        bmrt_tensor_with_device(&inputs[i], stage->input_mems[i], BM_FLOAT32, stage->input_shapes[i]);
        CHECK(!bm_memcpy_s2d(device, stage->input_mems[i], ramp(values, 1)));
    }
    CHECK(bmrt_launch_tensor_ex(runtime, "add", inputs, 2, &output, 1, true, false));
    CHECK(!bm_memcpy_d2d_byte(device, stage->input_mems[0], 0, stage->output_mems[0], 0, BYTES));
    CHECK(bmrt_launch_tensor_ex(runtime, "add", inputs, 2, &output, 1, true, false));
    CHECK(!bm_memcpy_d2s(device, values, stage->output_mems[0]) && is_sum(values, 3, 3));
}

static void add_in_one_mapped_allocation(void) {
    bm_device_mem_u64_t whole;
    bm_tensor_t tensors[3];
    unsigned long long pointer;
    CHECK(!bm_malloc_device_byte_u64(device, &whole, 3 * BYTES));
    for (int i = 0; i < 3; i++) {
        bm_device_mem_t part = bm_mem_from_device(bm_mem_get_device_addr_u64(whole) + i * BYTES, BYTES);
        bmrt_tensor_with_device(&tensors[i], part, BM_FLOAT32, net->stages[0].input_shapes[0]);
    }
    CHECK(!bm_mem_mmap_device_mem_u64(device, &whole, &pointer));
    float *values = (float *)pointer;
    ramp(values, 1), ramp(values + COUNT, 2);
    CHECK(bmrt_launch_tensor_ex(runtime, "add", tensors, 2, tensors + 2, 1, true, false));
    CHECK(is_sum(values + 2 * COUNT, 3, 2));
    bm_free_device_u64(device, whole);
}

static void add_from_the_host(void) {
    float left[COUNT], right[COUNT];
    void *inputs[] = {ramp(left, 1), ramp(right, 4)}, *output;
    bm_shape_t shape;
    CHECK(bmrt_launch_data(runtime, "add", inputs, net->stages->input_shapes, 2, &output, &shape, 1, false));
    CHECK(bmrt_shape_is_same(&shape, net->stages[0].output_shapes) && is_sum(output, 5, 2));
    free(output);
}

static void copy_and_fill(void) {
    bm_handle_t second;
    bm_device_mem_t here, there;
    short values[4], pattern = 7;
    CHECK(!bm_dev_request(&second, 1) && bm_get_devid(second) == 1);
    CHECK(!bm_malloc_device_byte(device, &here, 8) && !bm_malloc_device_dword(second, &there, 2));
    CHECK(!bm_memset_device_ext(device, &pattern, 2, here));
    CHECK(!bm_memcpy_s2d_partial_offset(device, here, (short[]){1, 2}, 4, 2));
    CHECK(!bm_memcpy_p2p(device, here, second, there));
    CHECK(!bm_memcpy_d2d_stride(second, there, 3, there, 1, 2, 2) && !bm_memcpy_d2s(second, values, there));
    CHECK(!memcmp(values, (short[]){7, 1, 2, 1}, 8));
    CHECK(!bm_memcpy_s2d_gather(device, here, 4, (short[]){3}, 2ull, (short[]){4, 5}, 4ull));
    CHECK(!bm_memcpy_d2s_scatter(device, here, 4, values + 2, 4ull, values, 4ull));
    CHECK(!memcmp(values, (short[]){5, 7, 3, 4}, 8));
}

static void copy_tensors(void) {
    float values[COUNT], copy[COUNT];
    bm_tensor_t from, to;
    size_t zero = 0, half = BYTES / 2;
    int one = 1;
    CHECK(bmrt_tensor_ex(&from, runtime, 0, BM_FLOAT32, net->stages[0].input_shapes[0]));
    CHECK(bmrt_tensor_ex(&to, runtime, 0, BM_FLOAT32, from.shape));
    CHECK(bmrt_memcpy_s2d_parallel(runtime, &from, (void *[]){ramp(values, 3)}, &one, 1));
    CHECK(bmrt_memcpy_d2d_byte_parallel(runtime, &to, &half, &from, &zero, &half, &one, 1));
    bm_shape_t steps = {4, {64, 32, 16, 1}}, again = {4, {0, 0, 0, 1}}, shape = {4, {1, 2, 2, 16}};
    CHECK(bmrt_memcpy_d2d_stride_ex_parallel(runtime, &to, &zero, &steps, &from, &zero, &again, &shape,
                                             &one, 1));
    CHECK(bmrt_memcpy_d2s_parallel(runtime, (void *[]){copy}, &to, &one, 1) && is_sum(copy, 3, 1));
}

static void describe(const char *path) {
    const bm_net_info_t *digits;
    mem_info_t needs;
    bm_dev_stat_t statistics;
    struct bm_misc_info facts;
    unsigned number;
    int count;
    CHECK(bmrt_get_bmodel_info(path, &needs) && needs.coeff_mem.size == 16384);
    CHECK(bmrt_load_bmodel_with_mem(runtime, path, &needs) && bmrt_pre_alloc_mem(runtime, "digits"));
    CHECK((digits = bmrt_get_network_info(runtime, "digits")));
    CHECK(bmrt_get_network_index(runtime, "digits") == 1);
    CHECK(digits->max_input_bytes[0] == 256 && bmrt_get_stage_size(runtime, "digits") == 1);
    CHECK(!bmrt_get_stage_index(runtime, "digits", &(bm_tensor_t){0, *digits->stages->input_shapes}));
    const bm_coeff_info_t *weights = bmrt_get_coeff_info(runtime, "digits", 0, &count);
    CHECK(count && !bm_memcpy_d2s(device, malloc(weights->device_mem.size), weights->device_mem));
    CHECK(bmrt_get_neuron_number(runtime, "digits") == 1);
    CHECK(bmrt_get_neuron_memory(runtime, "digits", 0, (int[]){0}, 1).size >= 256);
    CHECK(!bm_get_chipid(device, &number) && number == 0x1686 && !bm_get_misc_info(device, &facts));
    CHECK(!bm_get_stat(device, &statistics) && statistics.heap_stat[0].mem_avail > 1000);
    bmrt_print_network_info(digits), bmrt_trace(runtime), copy_tensors();
}

static uint8_t *unscramble(const uint8_t *data, uint64_t size, uint64_t *clear_size) {
    uint8_t *clear = malloc(*clear_size = size - 4);
    for (uint64_t i = 4; i < size; i++) clear[i - 4] = data[i] ^ 0x5a;
    return clear;
}

static void start_from_a_record(void) {
    float values[COUNT];
    bm_tensor_t tensors[3], output;
    for (int i = 0; i < 3; i++) {
        CHECK(bmrt_tensor(&tensors[i], runtime, BM_FLOAT32, net->stages[0].input_shapes[0]));
        CHECK(!bm_memcpy_s2d(device, tensors[i].device_mem, ramp(values, 10 * i)));
    }
    api_info_c *record = get_bmodel_api_info_c(runtime, "add", tensors, 2, &output, 1, false, false, NULL);
    CHECK(record && bmrt_tensor_bytesize(&output) == BYTES);
    for (int round = 1; round < 3; round++) {
        for (int core = 0; core < net->core_num; core++) {
            CHECK(!tpu_kernel_launch_async_from_core(device, record->api_id[core], record->api_data[core],
                                                     record->api_data_subsize[core], core));
        }
        CHECK(!bm_memcpy_d2s(device, values, output.device_mem) && is_sum(values, 10 * round, 2));
        memcpy(record->api_data[0] + record->input_addr_offset[1], &tensors[2].device_mem.u, 8);
    }
    bmrt_free_api_info(record);
    CHECK(!bmrt_can_batch_size_change(runtime, 0, NULL));
    CHECK(!bmrt_can_height_and_width_change(runtime, 9, "add"));
}

static void launch_every_way(void) {
    const char **names;
    pthread_t threads[4];
    int status;
    bmrt_get_network_names(runtime, &names);
    CHECK(bmrt_get_network_number(runtime) == 1 && !strcmp(names[0], "add"));
    free(names);
    CHECK(net == bmrt_get_network_info(runtime, "add") && !strcmp(net->input_names[1], "b"));
    add_in_the_stages_memory(), add_in_one_mapped_allocation(), add_from_the_host(), copy_and_fill();
    for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, add_with_own_tensors, (void *)(10 * i));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    if (!fork()) add_from_the_host(), _exit(0);
    add_from_the_host();
    CHECK(wait(&status) > 0 && !status && wait(&status) < 0);
}

/* Each call here prints one line. */
static void fail_every_way(const char *self) {
    bm_device_mem_t memory;
    bm_tensor_t tensors[3] = {0};
    char bytes[16];
    CHECK(!bmrt_load_bmodel(runtime, "absent.bmodel") && !bmrt_load_bmodel(runtime, self));
    CHECK(!bmrt_load_bmodel(runtime, NULL) && !bmrt_load_bmodel_data(runtime, (void *)8, 100));
    CHECK(!bmrt_create(NULL) && !bmrt_get_network_info(runtime, "other"));
    CHECK(!bmrt_launch_tensor(runtime, "add", NULL, 2, tensors, 1));
    CHECK(!bmrt_launch_tensor(runtime, "add", tensors, 2, tensors + 2, 1));
    CHECK(!bmrt_shape_count(NULL) && bm_dev_request(NULL, 0) == BM_ERR_PARAM && bm_dev_query(9));
    CHECK(!bm_malloc_device_byte(device, &memory, 8));
    CHECK(bm_memcpy_d2s_partial(device, bytes, memory, 16) && bm_memcpy_d2s(device, NULL, memory));
    CHECK(bm_memcpy_s2d_gather(device, memory, 4, bytes, 6ull, bytes, 6ull) == BM_ERR_PARAM);
    bm_free_device(device, memory);
    CHECK(bm_memcpy_s2d(device, memory, bytes));
    CHECK(bm_malloc_device_byte_u64(device, &(bm_device_mem_u64_t){0}, 1ull << 50) == BM_ERR_NOMEM);
    CHECK(bm_get_chip_temp(device, &(unsigned){0}) == BM_NOT_SUPPORTED);
    bmrt_destroy(runtime);
    CHECK(!bmrt_get_network_info(runtime, "add"));
}

int main(int argc, char **argv) {
    size_t size;
    char *data = contents(argv[2], &size);
    CHECK(!bm_dev_request(&device, 0) && (runtime = bmrt_create(device)));
    CHECK(bmrt_load_bmodel_data(runtime, data, size) && (net = bmrt_get_network_info(runtime, "add")));
    free(data);
    if (!strcmp(argv[1], "launch")) launch_every_way();
    if (!strcmp(argv[1], "fail")) fail_every_way(argv[0]);
    if (!strcmp(argv[1], "describe")) describe(argv[3]);
    if (!strcmp(argv[1], "decrypt")) CHECK(bmrt_load_bmodel_with_decrypt(runtime, argv[3], unscramble));
    if (!strcmp(argv[1], "record")) start_from_a_record();
    if (!strcmp(argv[1], "die")) raise(SIGKILL);
    return 0;
}
