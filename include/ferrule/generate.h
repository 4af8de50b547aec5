/// Generating tokens with a decoder that was exported with past keys and values. The rules at the top of
/// ferrule.h hold here too. Threads may share a generator, but not a generation.
#ifndef FERRULE_GENERATE_H
#define FERRULE_GENERATE_H

#include "ferrule.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferrule_generator ferrule_generator;

/// `path` is an ONNX decoder. `prompt_path` is NULL, unless the export has another file for the first step.
/// `options` may be NULL, and those of shapes and formats do not count. The model's files are copied.
FERRULE_API ferrule_status ferrule_generator_create(const char* path, const char* prompt_path,
                                                    const ferrule_options* options,
                                                    ferrule_generator** generator);
/// Its generations stay valid.
FERRULE_API void ferrule_generator_free(ferrule_generator* generator);

/// Some sequences that grow side by side, and their caches.
typedef struct ferrule_generation ferrule_generation;

/// The caches will have room for `max_tokens` new tokens in each sequence.
FERRULE_API ferrule_status ferrule_generation_create(ferrule_generator* generator, int64_t max_tokens,
                                                     ferrule_generation** generation);
FERRULE_API void ferrule_generation_free(ferrule_generation* generation);

// These four come before the first token.

/// Adds a sequence. Prompts may differ in length.
FERRULE_API ferrule_status ferrule_generation_add_prompt(ferrule_generation* generation,
                                                         const int64_t* tokens, size_t count);
/// An input of the model's own, such as "encoder_hidden_states", with a row for each prompt.
FERRULE_API ferrule_status ferrule_generation_set_input(ferrule_generation* generation, const char* name,
                                                        const ferrule_tensor* tensor);
/// A temperature of 0, the default, takes the likeliest token. Any other draws from the `top_k` likeliest
/// (all for 0), and among those from the fewest that have the share `top_p` of their probability.
FERRULE_API ferrule_status ferrule_generation_set_sampling(ferrule_generation* generation, double temperature,
                                                           int64_t top_k, double top_p, uint64_t seed);
/// These tokens are never chosen.
FERRULE_API ferrule_status ferrule_generation_suppress(ferrule_generation* generation, const int64_t* tokens,
                                                       size_t count);

/// Gives the next token of each of the `count` sequences. The first call reads the prompts, and compiles what
/// no earlier generation has needed. A full cache, and the end of the model's positions, are
/// FERRULE_INPUT_ERROR.
FERRULE_API ferrule_status ferrule_generation_next(ferrule_generation* generation, int64_t* tokens,
                                                   size_t count);

#ifdef __cplusplus
}
#endif

#endif
