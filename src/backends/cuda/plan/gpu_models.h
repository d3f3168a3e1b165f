#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace octavo::cuda {

/// A GPU that can be planned for by name, with its published boost clock and memory bandwidth.
struct GpuModel {
  std::string_view name, product;
  int compute_capability, multiprocessors;
  double gigahertz, gigabytes_per_second;
};

inline constexpr std::array<GpuModel, 11> kGpuModels{{
    {"t4", "Tesla T4", 75, 40, 1.59, 320},
    {"rtx2080ti", "GeForce RTX 2080 Ti", 75, 68, 1.545, 616},
    {"a100", "A100 SXM4 80GB", 80, 108, 1.41, 2039},
    {"a10", "A10", 86, 72, 1.695, 600},
    {"a6000", "RTX A6000", 86, 84, 1.8, 768},
    {"orin", "Jetson AGX Orin 64GB", 87, 16, 1.3, 204.8},
    {"l4", "L4", 89, 58, 2.04, 300},
    {"rtx4090", "GeForce RTX 4090", 89, 128, 2.52, 1008},
    {"h100", "H100 80GB HBM3", 90, 132, 1.98, 3352},
    {"b200", "B200", 100, 148, 1.965, 7672},
    {"rtx5090", "GeForce RTX 5090", 120, 170, 2.407, 1792},
}};

/// Null for an unknown name.
constexpr const GpuModel* find_gpu_model(std::string_view name) {
  const auto* model = std::ranges::find(kGpuModels, name, &GpuModel::name);
  return model == kGpuModels.end() ? nullptr : model;
}

}  // namespace octavo::cuda
