/* Trains a graph through the C interface, moves it through a checkpoint in memory, and checks what it infers. On a GPU
 * it also calls the model from a kernel of its own. The argument is the device: cuda, cuda:N or cpu. */
#include <kiln/kiln.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 1000, STEPS = 200 };

static const char config_json[] =
    "{\"inputs\": [{\"name\": \"position\", \"n_dims\": 2}],"
    " \"nodes\": ["
    "   {\"name\": \"features\", \"otype\": \"HashGrid\", \"input\": \"position\", \"n_levels\": 4,"
    "    \"base_resolution\": 4, \"log2_hashmap_size\": 10},"
    "   {\"name\": \"height\", \"otype\": \"MLP\", \"input\": \"features\", \"n_output_dims\": 1,"
    "    \"n_neurons\": 16, \"n_hidden_layers\": 1}],"
    " \"outputs\": [\"height\"], \"loss\": {\"otype\": \"L2\"},"
    " \"optimizer\": {\"otype\": \"Adam\", \"learning_rate\": 0.01}}";

static const char kernel_source[] =
    "extern \"C\" __global__ void shade(kiln::Params params, const float* points, float* out, int count) {\n"
    "    const int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    const int row = i < count ? i : 0;  // No early return: the whole warp makes the call.\n"
    "    const kiln::vec<1> y = terrain(params, {points[2 * row], points[2 * row + 1]}, i < count);\n"
    "    if (i < count) out[i] = y[0];\n"
    "}\n";

static void check(kiln_status status) {
    if (status == KILN_OK) return;
    fprintf(stderr, "%s\n", kiln_last_error());
    exit(EXIT_FAILURE);
}

static void require_close(const char* what, const float* got, const float* expected, double tolerance) {
    double mean = 0;
    for (int i = 0; i < ROWS; ++i) mean += (got[i] - expected[i]) * (got[i] - expected[i]) / ROWS;
    printf("%s: mean squared error %.2g\n", what, mean);
    if (!(mean <= tolerance)) exit(EXIT_FAILURE);
}

/* A buffer on the device, and a view of it. */
typedef struct {
    kiln_buffer* buffer;
    kiln_view view;
} Matrix;

static Matrix upload(const kiln_engine* engine, const char* name, const float* values, int cols) {
    const uint64_t bytes = sizeof(float) * ROWS * cols;
    Matrix matrix = {.view = {.size = sizeof(kiln_view), .name = name, .rows = ROWS, .cols = cols}};
    check(kiln_buffer_create(engine, bytes, &matrix.buffer));
    check(kiln_buffer_upload(matrix.buffer, 0, values, bytes, NULL));
    check(kiln_buffer_data(matrix.buffer, &matrix.view.data, NULL));
    return matrix;
}

static kiln_bytes* train(const kiln_engine* engine, const kiln_config* config, Matrix input, Matrix target) {
    kiln_model* model;
    kiln_trainer* trainer;
    kiln_bytes* checkpoint;
    kiln_trainer_status status = {.size = sizeof status};
    check(kiln_model_create(engine, config, NULL, &model));
    check(kiln_trainer_create(model, NULL, &trainer));
    for (int step = 0; step < STEPS; ++step)
        check(kiln_trainer_step(trainer, &input.view, 1, &target.view, 1, NULL, NULL));
    check(kiln_trainer_get_status(trainer, NULL, &status));
    printf("loss %.2g after %d steps\n", status.loss, (int)status.steps);
    check(kiln_model_save_to_memory(model, NULL, &checkpoint));
    kiln_trainer_destroy(trainer);
    kiln_model_destroy(model);
    return checkpoint;
}

static void shade(const kiln_engine* engine, const kiln_config* config, const kiln_model* model, Matrix input,
                  Matrix output) {
    const kiln_named_model terrain = {.size = sizeof terrain, .name = "terrain", .config = config};
    const kiln_compile_options options = {.size = sizeof options, .models = &terrain, .n_models = 1};
    kiln_kernel* kernel;
    check(kiln_kernel_compile(engine, kernel_source, "shade", &options, &kernel));

    kiln_device_params params = {.size = sizeof params};
    check(kiln_model_device_params(model, NULL, &params));
    const int32_t count = ROWS;
    const void* arguments[] = {params.value, &input.view.data, &output.view.data, &count};
    const uint64_t argument_bytes[] = {params.bytes, sizeof(void*), sizeof(void*), sizeof count};
    check(kiln_kernel_launch(kernel, (ROWS + 127) / 128, 128, arguments, argument_bytes, 4, NULL));
    kiln_kernel_destroy(kernel);
}

int main(int argc, char** argv) {
    static float points[2 * ROWS], heights[ROWS], inferred[ROWS], shaded[ROWS];
    for (int i = 0; i < ROWS; ++i) {
        const float x = points[2 * i] = (float)(i % 40) / 40;
        const float y = points[2 * i + 1] = (float)i / ROWS;
        heights[i] = 4 * x * (1 - x) * y;
    }

    const kiln_engine_options options = {.size = sizeof options, .device = argc > 1 ? argv[1] : "cuda"};
    kiln_engine* engine;
    kiln_config* config;
    check(kiln_engine_create(&options, &engine));
    check(kiln_config_parse(config_json, NULL, &config));
    const Matrix input = upload(engine, "position", points, 2);
    const Matrix target = upload(engine, "height", heights, 1);
    const Matrix output = upload(engine, "height", inferred, 1);

    kiln_bytes* checkpoint = train(engine, config, input, target);
    const void* data;
    uint64_t bytes;
    kiln_model* model;
    check(kiln_bytes_data(checkpoint, &data, &bytes));
    check(kiln_model_load_from_memory(engine, data, bytes, NULL, &model));
    kiln_bytes_destroy(checkpoint);

    check(kiln_model_infer(model, &input.view, 1, &output.view, 1, NULL));
    check(kiln_buffer_download(output.buffer, 0, inferred, sizeof inferred, NULL));
    require_close("inference against the targets", inferred, heights, 1e-3);

    if (strcmp(options.device, "cpu") != 0) {
        check(kiln_buffer_upload(output.buffer, 0, shaded, sizeof shaded, NULL)); /* Clears what inference wrote. */
        shade(engine, config, model, input, output);
        check(kiln_buffer_download(output.buffer, 0, shaded, sizeof shaded, NULL));
        require_close("the kernel against inference", shaded, inferred, 1e-5);
    }

    kiln_model_destroy(model);
    kiln_buffer_destroy(output.buffer);
    kiln_buffer_destroy(target.buffer);
    kiln_buffer_destroy(input.buffer);
    kiln_config_destroy(config);
    kiln_engine_destroy(engine);
    return EXIT_SUCCESS;
}
