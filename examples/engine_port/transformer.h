// The engine under test: the model of data/dump.py, in plain C++. It knows nothing of ckptest. It
// is given its weights, and shows each activation to whoever asks.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <functional>
#include <numbers>
#include <string>

namespace engine {

using Matrix = Eigen::MatrixXf;

inline constexpr int kWidth = 16;
inline constexpr int kHeads = 2;
inline constexpr int kLayers = 2;

inline float Gelu(float x) { return x * std::erfc(-x / std::numbers::sqrt2_v<float>) / 2; }

struct Transformer {
  std::function<Matrix(const std::string& name)> weight;  // A vector is one column.
  std::function<void(const std::string& name, const Matrix& value)> observe;
  float (*activation)(float) = Gelu;

  // Gives a row of logits for each token.
  Matrix Forward(const Eigen::VectorXi& tokens) const {
    const Matrix table = weight("embed.weight");
    Matrix x(tokens.size(), kWidth);
    for (Eigen::Index i = 0; i < tokens.size(); ++i) x.row(i) = table.row(tokens[i]);
    Seen("embed", x);
    for (int layer = 0; layer < kLayers; ++layer) x = Block("layers." + std::to_string(layer), x);
    return Linear("head", Norm("norm", Seen("layers", x)));
  }

  Matrix Block(const std::string& name, Matrix x) const {
    x += Linear(name + ".out", Attention(Linear(name + ".qkv", Norm(name + ".norm1", x))));
    const Matrix up = Linear(name + ".up", Norm(name + ".norm2", x));
    return Seen(name, x + Linear(name + ".down", Seen(name + ".act", up.unaryExpr(activation))));
  }

  static Matrix Attention(const Matrix& qkv) {
    constexpr int kHead = kWidth / kHeads;
    Matrix heads(qkv.rows(), kWidth);
    for (int first = 0; first < kWidth; first += kHead) {
      for (Eigen::Index token = 0; token < qkv.rows(); ++token) {
        const auto keys = qkv.block(0, kWidth + first, token + 1, kHead);
        const auto values = qkv.block(0, 2 * kWidth + first, token + 1, kHead);
        const Matrix scores =
            qkv.block(token, first, 1, kHead) * keys.transpose() / std::sqrt(float{kHead});
        const Matrix shares = (scores.array() - scores.maxCoeff()).exp();
        heads.block(token, first, 1, kHead) = shares * values / shares.sum();
      }
    }
    return heads;
  }

  Matrix Linear(const std::string& name, const Matrix& x) const {
    const Matrix product = x * weight(name + ".weight").transpose();
    return Seen(name, product.rowwise() + weight(name + ".bias").col(0).transpose());
  }

  Matrix Norm(const std::string& name, Matrix x) const {
    for (auto row : x.rowwise()) {
      row.array() -= row.mean();
      row /= std::sqrt(row.squaredNorm() / kWidth + 1e-5F);
      row = row.cwiseProduct(weight(name + ".weight").transpose()) +
            weight(name + ".bias").transpose();
    }
    return Seen(name, x);
  }

  Matrix Seen(const std::string& name, Matrix value) const {
    if (observe) observe(name, value);
    return value;
  }
};

}  // namespace engine
