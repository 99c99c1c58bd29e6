// The models of publish.py, in C++. Their submodules have the same names.
#pragma once

// First, or clang 14 instantiates std::vector<IValue> before IValue is complete.
#include <ATen/core/ivalue.h>

#include <torch/nn/module.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/rnn.h>

#include <memory>
#include <stdexcept>
#include <string>

struct Forecaster : torch::nn::Module {
  // From [batch, time, 1] to the same shape.
  virtual at::Tensor forward(const at::Tensor& series) = 0;
};

struct Recurrent : Forecaster {
  explicit Recurrent(int width)
      : mixer(register_module("mixer",
                              torch::nn::GRU(torch::nn::GRUOptions(1, width).batch_first(true)))),
        head(register_module("head", torch::nn::Linear(width, 1))) {}

  at::Tensor forward(const at::Tensor& series) override { return head(std::get<0>(mixer(series))); }

  torch::nn::GRU mixer;
  torch::nn::Linear head;
};

struct Convolutional : Forecaster {
  explicit Convolutional(int width)
      : mixer(register_module("mixer",
                              torch::nn::Conv1d(torch::nn::Conv1dOptions(1, width, 3).padding(1)))),
        norm(register_module("norm", torch::nn::BatchNorm1d(width))),
        head(register_module("head", torch::nn::Linear(width, 1))) {}

  at::Tensor forward(const at::Tensor& series) override {
    return head(norm(mixer(series.transpose(1, 2))).relu().transpose(1, 2));
  }

  torch::nn::Conv1d mixer;
  torch::nn::BatchNorm1d norm;
  torch::nn::Linear head;
};

inline std::shared_ptr<Forecaster> MakeForecaster(const std::string& architecture, int width) {
  if (architecture == "gru") return std::make_shared<Recurrent>(width);
  if (architecture == "conv") return std::make_shared<Convolutional>(width);
  throw std::invalid_argument("no architecture is called " + architecture);
}
