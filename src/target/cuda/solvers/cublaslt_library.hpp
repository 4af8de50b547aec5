// cuBLASLt, loaded on first use.
#pragma once

#include <cublasLt.h>

#include "base/out_of_memory.hpp"
#include "target/cuda/driver/library.hpp"

namespace ferrule::cuda {

struct CublasLt {
  SharedLibrary library{format("libcublasLt.so.{}", CUBLAS_VER_MAJOR), "cuBLASLt"};
  FERRULE_IMPORT(cublasLtCreate);
  FERRULE_IMPORT(cublasLtGetStatusString);
  FERRULE_IMPORT(cublasLtGetVersion);
  FERRULE_IMPORT(cublasLtMatmul);
  FERRULE_IMPORT(cublasLtMatmulAlgoCheck);
  FERRULE_IMPORT(cublasLtMatmulAlgoConfigGetAttribute);
  FERRULE_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  FERRULE_IMPORT(cublasLtMatmulDescInit_internal);
  FERRULE_IMPORT(cublasLtMatmulDescSetAttribute);
  FERRULE_IMPORT(cublasLtMatmulPreferenceInit_internal);
  FERRULE_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  FERRULE_IMPORT(cublasLtMatrixLayoutInit_internal);
  FERRULE_IMPORT(cublasLtMatrixLayoutSetAttribute);
  /// Safe to share between threads, and kept until the process ends.
  cublasLtHandle_t handle = nullptr;

  CublasLt() { check(cublasLtCreate(&handle)); }

  void check(cublasStatus_t status) const {
    if (status == CUBLAS_STATUS_ALLOC_FAILED) fail<OutOfMemory>("the GPU is out of memory, in cuBLASLt");
    if (status != CUBLAS_STATUS_SUCCESS)
      fail<RunError>("cuBLASLt failed: {}", cublasLtGetStatusString(status));
  }
  void set(cublasLtMatmulDescOpaque_t& target, cublasLtMatmulDescAttributes_t attribute, auto value) const {
    check(cublasLtMatmulDescSetAttribute(&target, attribute, &value, sizeof(value)));
  }
  void set(cublasLtMatrixLayoutOpaque_t& target, cublasLtMatrixLayoutAttribute_t attribute,
           auto value) const {
    check(cublasLtMatrixLayoutSetAttribute(&target, attribute, &value, sizeof(value)));
  }
  void set(cublasLtMatmulPreferenceOpaque_t& target, cublasLtMatmulPreferenceAttributes_t attribute,
           auto value) const {
    check(cublasLtMatmulPreferenceSetAttribute(&target, attribute, &value, sizeof(value)));
  }
};

inline const CublasLt& cublas() {
  static const CublasLt instance;
  return instance;
}

}  // namespace ferrule::cuda
