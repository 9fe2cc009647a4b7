/* kiln's C interface, for C99 and for languages that call C. docs/c.md has the rules in full.
 *
 * - A call returns a status. After a failure, kiln_last_error has the message.
 * - A call that makes a handle stores it through its last parameter, or null if it fails. Handles may be destroyed in
 *   any order, and destroying null does nothing.
 * - Set each struct's `size` to its sizeof. A field that is 0 takes its default, and null options take them all.
 * - Strings and paths are UTF-8, and end with a zero byte. kiln keeps no string, array or struct past the call.
 * - A `stream` is a cudaStream_t or CUstream. Null is the default stream.
 * - A flag is an int32_t, and anything but 0 sets it. No struct has padding. */
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Statuses and handles ---- */

/** Later releases may add failures. */
typedef int32_t kiln_status;
enum {
    KILN_OK = 0,
    KILN_ERROR_CONFIG = 1,             /**< A config is malformed or past a limit. */
    KILN_ERROR_ARGUMENT = 2,           /**< A call was given something it cannot use. */
    KILN_ERROR_IO = 3,                 /**< A file could not be read or written. */
    KILN_ERROR_COMPILE = 4,            /**< NVRTC rejected a source. */
    KILN_ERROR_UNAVAILABLE = 5,        /**< There is no usable driver, GPU or NVRTC. */
    KILN_ERROR_DEVICE = 6,             /**< The driver reported a failure. */
    KILN_ERROR_OUT_OF_MEMORY = 7,      /**< The device has no room. */
    KILN_ERROR_OUT_OF_HOST_MEMORY = 8, /**< The process has no room. */
    KILN_ERROR_OTHER = 9               /**< Such as an exception from a callback. */
};

typedef struct kiln_bytes kiln_bytes;     /**< Text or a checkpoint, in host memory. */
typedef struct kiln_engine kiln_engine;   /**< A device, a compiler and a cache. */
typedef struct kiln_buffer kiln_buffer;   /**< Memory on an engine's device. */
typedef struct kiln_config kiln_config;   /**< A validated network description. */
typedef struct kiln_model kiln_model;     /**< A config with parameters, on an engine's device. */
typedef struct kiln_trainer kiln_trainer; /**< A model's loss and optimizer. */
typedef struct kiln_kernel kiln_kernel;   /**< One of the user's own CUDA kernels. */

/** This release, as `major.minor.patch`. */
const char* kiln_version(void);

/** The message of this thread's latest failure, or an empty string. It lasts until the thread's next failure. */
const char* kiln_last_error(void);

/** `data` lasts as long as the handle. Text ends with a zero byte, which `count` leaves out. `count` may be null. */
kiln_status kiln_bytes_data(const kiln_bytes* bytes, const void** data, uint64_t* count);
void kiln_bytes_destroy(kiln_bytes* bytes);

/* ---- Engines ---- */

enum { KILN_LOG_INFO = 0, KILN_LOG_WARNING = 1 };

/** Receives warnings and notes, on the thread whose call caused them. The message lasts until it returns. */
typedef void (*kiln_log_callback)(void* user, int32_t level, const char* message);

/** Returns device memory aligned to 256 bytes that any stream may use at once, or null if there is no room. */
typedef void* (*kiln_allocate_callback)(void* user, uint64_t bytes);

/** Work that kiln queued may still be using the memory, as with cudaFree. */
typedef void (*kiln_free_callback)(void* user, void* memory, uint64_t bytes);

/** The callbacks may run until the engine and everything that was made from it have been destroyed. */
typedef struct kiln_engine_options {
    uint64_t size;
    const char* device;                 /**< `cuda`, which is the default, `cuda:N` or `cpu`. */
    const char* cache_dir;              /**< Null: KILN_CACHE_DIR, else the user's cache folder. */
    const char* const* cache_read_dirs; /**< Searched after `cache_dir`, and never written. */
    uint64_t n_cache_read_dirs;
    uint64_t cache_max_bytes; /**< 0: KILN_CACHE_MAX_BYTES, else 2 GiB. */
    const char* nvrtc;        /**< The compiler library. Null: KILN_NVRTC, else search for one. */
    const char* bundle;       /**< A bundle's file. */
    const void* bundle_data;  /**< A bundle in host memory. */
    uint64_t bundle_bytes;
    kiln_log_callback log;
    void* log_user;
    kiln_allocate_callback allocate; /**< Give both or neither. Null: the driver's. */
    kiln_free_callback deallocate;
    void* allocator_user;
    int32_t cache_only; /**< Never compile: a miss is an error. */
    int32_t untuned;    /**< Ignore what tuning has kept. */
    int32_t debug;      /**< Compile kernels for a debugger. */
    int32_t line_info;  /**< Compile kernels for a profiler. */
} kiln_engine_options;

/** What gets compiled, as bits. If no pass is named, it is KILN_PASS_INFER. */
enum {
    KILN_PASS_INFER = 1,    /**< kiln_model_infer and kiln_model_forward. */
    KILN_PASS_TRAIN = 2,    /**< Everything that a trainer does. */
    KILN_PASS_BACKWARD = 4, /**< kiln_model_backward and kiln_model_infer_with_gradient. */
    KILN_PASS_SECOND = 8,   /**< kiln_model_backward_backward. */
    KILN_PASS_COUNTED = 16  /**< No pass itself: the others, also for calls that have a `row_count`. */
};

typedef struct kiln_target_options {
    uint64_t size;
    const char* arch; /**< Such as `sm_86`; it then needs no GPU. Null: the engine's GPU. */
    uint64_t passes;
} kiln_target_options;

typedef struct kiln_warm_result {
    uint64_t size;
    int32_t compiled; /**< Units that NVRTC built. */
    int32_t cached;   /**< Units that the cache already had. */
} kiln_warm_result;

/** CUDA is first touched by a call that needs the GPU, and NVRTC by a cache miss. */
kiln_status kiln_engine_create(const kiln_engine_options* options, kiln_engine** engine);
void kiln_engine_destroy(kiln_engine* engine);

/** Opens the device and gives its name. */
kiln_status kiln_engine_device_name(const kiln_engine* engine, kiln_bytes** name);

/** JSON: the driver, GPU, NVRTC and cache that were found, and how to mend what was not. */
kiln_status kiln_engine_diagnose(const kiln_engine* engine, kiln_bytes** json);

/** Compiles a config into the cache without loading it. `result` may be null. */
kiln_status kiln_engine_warm(const kiln_engine* engine, const kiln_config* config, const kiln_target_options* target,
                             kiln_warm_result* result);

/** JSON: the resolved config, the parameter layout, the plan, and each kernel's registers and spills. */
kiln_status kiln_engine_inspect(const kiln_engine* engine, const kiln_config* config, const kiln_target_options* target,
                                kiln_bytes** json);

/** Waits for all work queued on a stream. */
kiln_status kiln_engine_synchronize(const kiln_engine* engine, void* stream);

/* ---- Device memory ---- */

/** The memory is not initialised. */
kiln_status kiln_buffer_create(const kiln_engine* engine, uint64_t bytes, kiln_buffer** buffer);
void kiln_buffer_destroy(kiln_buffer* buffer);

/** Gives the device address, and the length unless `bytes` is null. */
kiln_status kiln_buffer_data(const kiln_buffer* buffer, void** data, uint64_t* bytes);

/** A copy starts `offset` bytes into the buffer, follows the work queued on `stream`, and is complete on return. */
kiln_status kiln_buffer_upload(kiln_buffer* buffer, uint64_t offset, const void* host, uint64_t bytes, void* stream);
kiln_status kiln_buffer_download(const kiln_buffer* buffer, uint64_t offset, void* host, uint64_t bytes, void* stream);

/* ---- Configs ---- */

/** Which sections of a config form the model. */
enum { KILN_PARTS_BOTH = 0, KILN_PARTS_ENCODING = 1, KILN_PARTS_NETWORK = 2 };

typedef struct kiln_config_options {
    uint64_t size;
    const char* const* overrides; /**< Edits such as `network.n_neurons=64`, applied in order. */
    uint64_t n_overrides;
    const char* const* outputs; /**< The outputs to keep, in this order. None: all. */
    uint64_t n_outputs;
    const char* encoding_section; /**< The top-level keys to read in place of `encoding` and `network`. */
    const char* network_section;
    kiln_log_callback log;
    void* log_user;
    int32_t n_input_dims; /**< 0 takes the config's own. */
    int32_t n_output_dims;
    int32_t parts;
    int32_t alignment; /**< Pads an encoding alone to a multiple of this. */
    int32_t strict;    /**< A config that would get a warning is refused. */
    int32_t reserved;  /**< Must be 0. */
} kiln_config_options;

typedef struct kiln_config_info {
    uint64_t size;
    uint64_t n_params; /**< The length of the flat parameter vector. Each instance has an equal part of it. */
    uint64_t n_inputs; /**< These three bound the indices of kiln_config_input, _output and _block. */
    uint64_t n_outputs;
    uint64_t n_blocks;
    int32_t n_input_dims; /**< The columns of all the inputs side by side. */
    int32_t n_output_dims;
    int32_t n_instances;
    int32_t n_level_weights;
} kiln_config_info;

/** One of a model's inputs or outputs. Its pointers last as long as the config's handle. */
typedef struct kiln_port {
    uint64_t size;
    const char* name;
    /** For each column of an input: how many entries or instances it can name, or 0 if it is no index. */
    const int32_t* n_indices;
    int32_t first_column; /**< When all lie side by side. */
    int32_t n_dims;
    int32_t is_needed; /**< 0 for an input that no output depends on. */
    int32_t reserved;
} kiln_port;

/** A row-major run of the flat parameter vector. Its strings last as long as the config's handle. */
typedef struct kiln_param_block {
    uint64_t size;
    const char* name; /**< Such as `color.weights2`. */
    const char* node;
    int64_t offset;
    int64_t rows;
    int64_t cols;
} kiln_param_block;

/** Reads a file and the parents that it names. */
kiln_status kiln_config_load(const char* file, const kiln_config_options* options, kiln_config** config);

/** Reads JSON text. A `parent` is looked for from the working directory. */
kiln_status kiln_config_parse(const char* json, const kiln_config_options* options, kiln_config** config);
void kiln_config_destroy(kiln_config* config);

kiln_status kiln_config_get_info(const kiln_config* config, kiln_config_info* info);
kiln_status kiln_config_input(const kiln_config* config, uint64_t index, kiln_port* port);
kiln_status kiln_config_output(const kiln_config* config, uint64_t index, kiln_port* port);
kiln_status kiln_config_block(const kiln_config* config, uint64_t index, kiln_param_block* block);

/** The keys that kiln understood, with every default filled in. */
kiln_status kiln_config_json(const kiln_config* config, kiln_bytes** json);

/* ---- Models ---- */

/** tiny-cuda-nn's two ways from a seed to initial parameters: that of its PyTorch classes, and its C++ trainer's. */
enum { KILN_SEEDING_MODULE = 0, KILN_SEEDING_TRAINER = 1 };

typedef struct kiln_model_options {
    uint64_t size;
    uint64_t seed;      /**< 0: 1337. */
    int32_t exact_seed; /**< A seed of 0 means 0. */
    int32_t seeding;
    float* params; /**< The caller's device memory for the flat vector, aligned to 16 bytes. The model keeps it. */
    void* stream;  /**< Writing the initial values to `params` follows the work queued here. */
    int32_t keep_params; /**< Keeps the values that `params` holds. */
    int32_t reserved;    /**< Must be 0. */
} kiln_model_options;

typedef struct kiln_load_options {
    uint64_t size;
    const char* const* overrides; /**< Edits to the stored config, which must keep its parameter layout. */
    uint64_t n_overrides;
    const char* const* outputs; /**< The outputs to keep, in this order. None: all. */
    uint64_t n_outputs;
    kiln_log_callback log;
    void* log_user;
} kiln_load_options;

typedef struct kiln_prepare_options {
    uint64_t size;
    uint64_t passes;
    void* stream;               /**< The stream whose scratch is set aside. */
    int64_t max_rows;           /**< Of a call, so that no more scratch is set aside than those need. 0: any number. */
    const char* const* outputs; /**< For calls that name only these. None: for those that take all. */
    uint64_t n_outputs;
    int32_t own_workspace; /**< Calls will bring their own, so set none aside. */
    int32_t own_gradients; /**< The same for `param_gradients`. */
} kiln_prepare_options;

typedef struct kiln_weights_options {
    uint64_t size;
    void* stream;
    int32_t averaged; /**< Those that inference uses, where an optimizer averages them. */
    int32_t reserved; /**< Must be 0. */
} kiln_weights_options;

kiln_status kiln_model_create(const kiln_engine* engine, const kiln_config* config, const kiln_model_options* options,
                              kiln_model** model);

/** From a checkpoint. If training averaged the weights, these are the averages. */
kiln_status kiln_model_load(const kiln_engine* engine, const char* file, const kiln_load_options* options,
                            kiln_model** model);
kiln_status kiln_model_load_from_memory(const kiln_engine* engine, const void* checkpoint, uint64_t bytes,
                                        const kiln_load_options* options, kiln_model** model);
void kiln_model_destroy(kiln_model* model);

/** A checkpoint of the weights that inference uses. A file is written whole or not at all. */
kiln_status kiln_model_save(const kiln_model* model, const char* file, void* stream);
kiln_status kiln_model_save_to_memory(const kiln_model* model, void* stream, kiln_bytes** checkpoint);

/** Makes a new handle to the model's config. */
kiln_status kiln_model_config(const kiln_model* model, kiln_config** config);

/** Compiles, loads and allocates now, so that later calls only launch and can be captured in a CUDA graph. */
kiln_status kiln_model_prepare(const kiln_model* model, const kiln_prepare_options* options);

/** The scratch that lets calls run at full speed, for the options' passes, rows and outputs. It may be 0 bytes. */
kiln_status kiln_model_workspace_bytes(const kiln_model* model, const kiln_prepare_options* options, uint64_t* bytes);

/** These five copy to or from `count` floats in host memory, which must be the whole vector or the whole block. A
 * block has each instance's values in turn. Setting parameters restarts an optimizer's averages from them. */
kiln_status kiln_model_get_params(const kiln_model* model, float* values, uint64_t count,
                                  const kiln_weights_options* options);
kiln_status kiln_model_set_params(kiln_model* model, const float* values, uint64_t count, void* stream);
kiln_status kiln_model_get_block(const kiln_model* model, const char* name, float* values, uint64_t count,
                                 const kiln_weights_options* options);
kiln_status kiln_model_set_block(kiln_model* model, const char* name, const float* values, uint64_t count,
                                 void* stream);
kiln_status kiln_model_get_gradients(const kiln_model* model, float* values, uint64_t count, void* stream);

/** The flat vectors in device memory. After writing to the parameters, call kiln_model_sync_params. */
kiln_status kiln_model_params_data(kiln_model* model, float** data);
kiln_status kiln_model_gradients_data(kiln_model* model, float** data);

/** Queues a refresh of the private copy that kernels read. */
kiln_status kiln_model_sync_params(kiln_model* model, void* stream);

/** Makes the caller's device memory the flat vector, and queues that refresh. Refused while the model has a trainer. */
kiln_status kiln_model_bind_params(kiln_model* model, float* params, void* stream);

/* ---- Calls on rows ---- */

enum { KILN_FP32 = 0, KILN_FP16 = 1, KILN_BF16 = 2 };

/** A matrix in the engine's memory, one sample a row. Strides count elements, and may be negative.
 *
 * Calls take arrays of views: one without a name, with the inputs or outputs side by side, or one for each name. A call
 * that names only some outputs needs and computes only what those depend on. */
typedef struct kiln_view {
    uint64_t size;
    const char* name;
    void* data; /**< kiln does not write to a view that a call only reads. */
    int64_t rows;
    int64_t cols;
    int64_t row_stride;    /**< 0: `cols` times the column stride. */
    int64_t col_stride;    /**< 0: 1. */
    int32_t exact_strides; /**< A stride of 0 means 0, which repeats a row or a column. */
    int32_t type;
} kiln_view;

/** What every call on rows takes. Its pointers, other than the stream, are to device memory. */
typedef struct kiln_call_options {
    uint64_t size;
    void* stream;
    void* workspace; /**< Scratch for one call at a time. Null: the engine's models share some for each stream. */
    uint64_t workspace_bytes;
    const int32_t* row_count;   /**< How many rows the call has, up to those of its views. */
    const float* level_weights; /**< A factor for each grid level. None: all are 1. */
    uint64_t n_level_weights;
    const float* row_max_level; /**< One for each row, in place of `max_level`. */
    float max_level;         /**< Of a grid's L levels, those from max_level * L + 0.001 on give zeros. 0: none do. */
    int32_t exact_max_level; /**< A `max_level` of 0 means 0. */
} kiln_call_options;

/** What a call does to the model's parameter gradients. */
enum { KILN_GRADIENTS_OVERWRITE = 0, KILN_GRADIENTS_ACCUMULATE = 1, KILN_GRADIENTS_SKIP = 2 };

typedef struct kiln_backward_options {
    uint64_t size;
    const kiln_view* input_gradient; /**< Shaped like the input. Without one, none is computed. */
    uint64_t n_input_gradient;
    float* param_gradients; /**< Device memory, aligned to 16 bytes, in place of the model's own gradients. */
    int32_t gradients;
    int32_t reserved; /**< Must be 0. */
} kiln_backward_options;

typedef struct kiln_backward_backward_options {
    uint64_t size;
    const kiln_view* input_gradient; /**< Shaped like the input. Without one, none is computed. */
    uint64_t n_input_gradient;
    const kiln_view* output_tangent; /**< Shaped like the output: receives its derivative along `direction`. */
    uint64_t n_output_tangent;
    const kiln_view* first_order; /**< Shaped like the output: adds sum(first_order * forward(input)). */
    uint64_t n_first_order;
    float* param_gradients; /**< As for kiln_model_backward. */
    int32_t gradients;
    int32_t reserved; /**< Must be 0. */
} kiln_backward_backward_options;

/** Queues the evaluation of each row of `input` into the same row of `output`. The two must not overlap. Many threads
 * may call it at once, while nothing changes the parameters. */
kiln_status kiln_model_infer(const kiln_model* model, const kiln_view* input, uint64_t n_input, const kiln_view* output,
                             uint64_t n_output, const kiln_call_options* call);

/** The same with the weights being trained, which differ only under an optimizer that averages them. */
kiln_status kiln_model_forward(const kiln_model* model, const kiln_view* input, uint64_t n_input,
                               const kiln_view* output, uint64_t n_output, const kiln_call_options* call);

/** Queues inference and, for each row, the gradient of one column of the output by the inputs. */
kiln_status kiln_model_infer_with_gradient(const kiln_model* model, const kiln_view* input, uint64_t n_input,
                                           const kiln_view* output, uint64_t n_output, const kiln_view* input_gradient,
                                           uint64_t n_input_gradient, int32_t output_column,
                                           const kiln_call_options* call);

/** Queues the gradients of sum(output_gradient * forward(input)). It needs no earlier call. */
kiln_status kiln_model_backward(kiln_model* model, const kiln_view* input, uint64_t n_input,
                                const kiln_view* output_gradient, uint64_t n_output_gradient,
                                const kiln_backward_options* options, const kiln_call_options* call);

/** Queues the gradients of sum(direction * dx), where dx is the input gradient that kiln_model_backward would give. */
kiln_status kiln_model_backward_backward(kiln_model* model, const kiln_view* input, uint64_t n_input,
                                         const kiln_view* output_gradient, uint64_t n_output_gradient,
                                         const kiln_view* direction, uint64_t n_direction,
                                         const kiln_backward_backward_options* options, const kiln_call_options* call);

/* ---- Trainers, which take one call at a time ---- */

/** Either count gives the trainer a queue, in which users' kernels leave rows for its next optimizer step. */
typedef struct kiln_trainer_options {
    uint64_t size;
    int64_t backward_rows;      /**< The most that kernels give to NAME_backward between two steps. */
    int64_t train_rows;         /**< The same for NAME_train. */
    const char* const* outputs; /**< Those that the rows are for. None: all. */
    uint64_t n_outputs;
    void* stream; /**< For clearing the model's gradients, which a trainer with a queue does first. */
} kiln_trainer_options;

typedef struct kiln_step_options {
    uint64_t size;
    const kiln_view* pdf; /**< Shaped like the target: divides each element's loss and gradient. */
    uint64_t n_pdf;
    const kiln_view* input_gradient; /**< Shaped like the input: receives the gradient of the loss. */
    uint64_t n_input_gradient;
    const float* row_weights; /**< In device memory, one for each row: multiplies its loss. */
    int32_t gradients;
    int32_t skip_optimizer; /**< Stops once the gradients are there. */
} kiln_step_options;

typedef struct kiln_trainer_status {
    uint64_t size;
    double loss;           /**< Of the latest step, or queued targets. NaN if rows were dropped. */
    int64_t steps;         /**< Optimizer steps that were applied. */
    int64_t skipped_steps; /**< Those with a loss or a gradient that was not finite, or with dropped rows. */
    int64_t dropped_rows;  /**< That kernels gave, and that the queue could not take. */
} kiln_trainer_status;

typedef struct kiln_save_options {
    uint64_t size;
    void* stream;
    const float*
        inference_params; /**< In host memory: the weights that kiln_model_load is to give. None: the latest. */
    uint64_t n_inference_params;
    int32_t skip_optimizer_state;
    int32_t reserved; /**< Must be 0. */
} kiln_save_options;

kiln_status kiln_trainer_create(kiln_model* model, const kiln_trainer_options* options, kiln_trainer** trainer);

/** Resumes from a checkpoint, with its optimizer state if it has any. */
kiln_status kiln_trainer_load(const kiln_engine* engine, const char* file, const kiln_load_options* load_options,
                              const kiln_trainer_options* options, kiln_trainer** trainer);
kiln_status kiln_trainer_load_from_memory(const kiln_engine* engine, const void* checkpoint, uint64_t bytes,
                                          const kiln_load_options* load_options, const kiln_trainer_options* options,
                                          kiln_trainer** trainer);
void kiln_trainer_destroy(kiln_trainer* trainer);

/** A file is written whole or not at all. */
kiln_status kiln_trainer_save(const kiln_trainer* trainer, const char* file, const kiln_save_options* options);
kiln_status kiln_trainer_save_to_memory(const kiln_trainer* trainer, const kiln_save_options* options,
                                        kiln_bytes** checkpoint);

/** Makes a new handle to the model being trained. */
kiln_status kiln_trainer_model(const kiln_trainer* trainer, kiln_model** model);

/** Prepares KILN_PASS_TRAIN, the passes over its queue, and whichever others the options name. */
kiln_status kiln_trainer_prepare(const kiln_trainer* trainer, const kiln_prepare_options* options);

/** Queues forward, loss, backward and an optimizer step. */
kiln_status kiln_trainer_step(kiln_trainer* trainer, const kiln_view* input, uint64_t n_input, const kiln_view* target,
                              uint64_t n_target, const kiln_step_options* options, const kiln_call_options* call);

/** Adds the gradients of the rows that kernels have given to the model's. Each optimizer step does it first. */
kiln_status kiln_trainer_flush(kiln_trainer* trainer, void* stream);

/** Queues an optimizer step on whatever the model's gradients hold. */
kiln_status kiln_trainer_optimize(kiln_trainer* trainer, void* stream);

/** Waits for the stream. Nothing else in training does. */
kiln_status kiln_trainer_get_status(const kiln_trainer* trainer, void* stream, kiln_trainer_status* status);

/** Queues edits such as `optimizer.learning_rate=1e-3`. Nothing is recompiled. */
kiln_status kiln_trainer_set_hyperparameters(kiln_trainer* trainer, const char* const* overrides, uint64_t n_overrides,
                                             void* stream);

/* ---- The user's own kernels ---- */

/** A device function to declare. Only the config is compiled in: any model of it can be passed. */
typedef struct kiln_named_model {
    uint64_t size;
    const char* name;
    const kiln_config* config;
    const char* const* outputs; /**< The function gives only these, in the graph's order. None: all. */
    uint64_t n_outputs;
} kiln_named_model;

/** A file for the source to include, given as text. */
typedef struct kiln_source_header {
    uint64_t size;
    const char* name; /**< As an #include spells it. */
    const char* text;
} kiln_source_header;

typedef struct kiln_compile_options {
    uint64_t size;
    const char* name; /**< What error messages call the source. Null: `kernel.cu`. */
    const kiln_named_model* models;
    uint64_t n_models;
    const char* const* defines; /**< `NAME` or `NAME=VALUE`. */
    uint64_t n_defines;
    const kiln_source_header* headers;
    uint64_t n_headers;
    const char* const* include_dirs; /**< Their contents are part of the cache key. */
    uint64_t n_include_dirs;
    const char* include_id;           /**< Stands for those contents in the key, so that a hit does not need them. */
    const char* const* nvrtc_options; /**< Such as `--use_fast_math`. */
    uint64_t n_nvrtc_options;
} kiln_compile_options;

typedef struct kiln_device_params_options {
    uint64_t size;
    void* stream;
    const char* const* outputs; /**< For a function that gives only these. */
    uint64_t n_outputs;
    const float* level_weights; /**< This and the rest are as in kiln_call_options. Kernels read them when they run. */
    uint64_t n_level_weights;
    float max_level;
    int32_t exact_max_level;
} kiln_device_params_options;

/** A kernel's argument of type kiln::Params or kiln::TrainerParams: the first `bytes` bytes of `value`. */
typedef struct kiln_device_params {
    uint64_t size;
    uint64_t bytes;
    uint64_t weights_bytes; /**< So many of a trainer's serve as kiln::Params, for the weights being trained. */
    uint64_t value[32];
} kiln_device_params;

typedef struct kiln_launch_options {
    uint64_t size;
    void* stream;
    uint64_t shared_bytes;
    int64_t grid_y; /**< For each of these four, 0 means 1. */
    int64_t grid_z;
    int64_t block_y;
    int64_t block_z;
} kiln_launch_options;

/** What the compiler gave a kernel. For PTX, these are the figures of the architecture that it was made for. */
typedef struct kiln_kernel_resources {
    uint64_t size;
    int32_t registers; /**< These three are for a thread. */
    int32_t stack_bytes;
    int32_t spill_bytes;
    int32_t shared_bytes; /**< Those that it declares. */
} kiln_kernel_resources;

/** Compiles CUDA source through the cache and loads its extern "C" kernel `entry`. */
kiln_status kiln_kernel_compile(const kiln_engine* engine, const char* source, const char* entry,
                                const kiln_compile_options* options, kiln_kernel** kernel);
void kiln_kernel_destroy(kiln_kernel* kernel);

/** Compiles that source, and the inference of each of its models, into the cache alone. `result` may be null. */
kiln_status kiln_engine_warm_kernel(const kiln_engine* engine, const char* source, const char* entry,
                                    const kiln_compile_options* options, const kiln_target_options* target,
                                    kiln_warm_result* result);

/** Through it a kernel reads the weights that inference uses. It follows training, for as long as the model lives. */
kiln_status kiln_model_device_params(const kiln_model* model, const kiln_device_params_options* options,
                                     kiln_device_params* params);

/** Through it a kernel reads the weights being trained and gives rows to the queue, for as long as the trainer lives.
 */
kiln_status kiln_trainer_device_params(kiln_trainer* trainer, const kiln_device_params_options* options,
                                       kiln_device_params* params);

/** Queues the kernel, unless `grid_x` is 0. `arguments[i]` points to the value of a parameter, as for cuLaunchKernel,
 * and `argument_bytes[i]` is that value's size, which is checked. */
kiln_status kiln_kernel_launch(const kiln_kernel* kernel, int64_t grid_x, int64_t block_x, const void* const* arguments,
                               const uint64_t* argument_bytes, uint64_t n_arguments,
                               const kiln_launch_options* options);

kiln_status kiln_kernel_get_resources(const kiln_kernel* kernel, kiln_kernel_resources* resources);

/** Its CUfunction, which is valid for as long as the engine's context lives. */
kiln_status kiln_kernel_function(const kiln_kernel* kernel, void** function);

/** The device address of a __device__ or __constant__ variable of its source, and its length unless `bytes` is null. */
kiln_status kiln_kernel_variable(const kiln_kernel* kernel, const char* name, void** data, uint64_t* bytes);

#ifdef __cplusplus
}
#endif

#endif
