// Matrix products by cuBLASLt.
#include <cublasLt.h>

#include "devices/cuda/nvidia/calls.hpp"

namespace legato::cuda {
namespace {

void check(cublasStatus_t status) {
  require(status == CUBLAS_STATUS_SUCCESS, "cuBLASLt failed: {}", cublasLtGetStatusString(status));
}

auto layout_of(const Gemm& gemm, const Gemm::Matrix& matrix, Index rows, Index columns) {
  if (matrix.is_transposed) std::swap(rows, columns);
  const cudaDataType type = gemm.dtype == DType::f32 ? CUDA_R_32F : gemm.dtype == DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
  auto layout = owned(cublasLtMatrixLayoutDestroy, [&](auto* made) {
    check(cublasLtMatrixLayoutCreate(made, type, rows, columns, matrix.leading));
  });
  const auto batch = static_cast<std::int32_t>(gemm.batch);
  check(cublasLtMatrixLayoutSetAttribute(layout.get(), CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch));
  check(cublasLtMatrixLayoutSetAttribute(layout.get(), CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                         &matrix.batch_stride, sizeof(std::int64_t)));
  return layout;
}

auto operation_of(const Gemm& gemm, std::byte* scratch) {
  const cublasComputeType_t sums =
      gemm.allows_tf32 && gemm.dtype == DType::f32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  auto operation =
      owned(cublasLtMatmulDescDestroy, [&](auto* made) { check(cublasLtMatmulDescCreate(made, sums, CUDA_R_32F)); });
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check(cublasLtMatmulDescSetAttribute(operation.get(), attribute, &value, sizeof(decltype(value))));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, gemm.a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, gemm.b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (gemm.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, resolve(*gemm.bias, scratch));
  if (gemm.has_relu)
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, gemm.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU);
  else if (gemm.bias) set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  return operation;
}

auto preference_of(const Gemm& gemm, std::byte* scratch, std::uint64_t workspace_bytes) {
  auto preference =
      owned(cublasLtMatmulPreferenceDestroy, [](auto* made) { check(cublasLtMatmulPreferenceCreate(made)); });
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof value));
  };
  const auto alignment = [&](const Gemm::Matrix& matrix, Address address) {
    constexpr Index kMost = 256;
    const auto size = static_cast<Index>(size_of(gemm.dtype));
    const Index bits =
        reinterpret_cast<Index>(resolve(address, scratch)) | matrix.leading * size | matrix.batch_stride * size;
    return static_cast<std::uint32_t>(std::gcd(bits, kMost));
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  // The other ways to split a sum keep its parts in the result's type, or add them in no fixed order.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(gemm.a, gemm.a.address));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(gemm.b, gemm.b.address));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(gemm.d, gemm.c.value_or(gemm.d.address)));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(gemm.d, gemm.d.address));
  return preference;
}

}  // namespace

std::function<Queue::Enqueue(const Gemm&, std::byte*)> open_blas(const Loan& loan) {
  const auto library = owned(cublasLtDestroy, [](auto* made) { check(cublasLtCreate(made)); });
  return [=](const Gemm& gemm, std::byte* scratch) -> Queue::Enqueue {
    const auto operation = operation_of(gemm, scratch);
    const auto a = layout_of(gemm, gemm.a, gemm.m, gemm.k);
    const auto b = layout_of(gemm, gemm.b, gemm.k, gemm.n);
    const auto d = layout_of(gemm, gemm.d, gemm.m, gemm.n);
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(library.get(), operation.get(), a.get(), b.get(), d.get(), d.get(),
                                       preference_of(gemm, scratch, loan.workspace_bytes).get(), 1, &best, &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status);
    if (found == 0) return {};

    const auto multiply = [=, &gemm] {
      const float alpha = 1;
      const float beta = gemm.c ? 1 : 0;
      return cublasLtMatmul(
          library.get(), operation.get(), &alpha, resolve(gemm.a.address, scratch), a.get(),
          resolve(gemm.b.address, scratch), b.get(), &beta, resolve(gemm.c.value_or(gemm.d.address), scratch), d.get(),
          resolve(gemm.d.address, scratch), d.get(), &best.algo, loan.workspace, loan.workspace_bytes, loan.stream);
    };
    // An algorithm that was proposed may still refuse, such as a batch too long for its grid.
    if (multiply() == CUBLAS_STATUS_SUCCESS) return [multiply] { check(multiply()); };
    cudaGetLastError();
    return {};
  };
}

}  // namespace legato::cuda
