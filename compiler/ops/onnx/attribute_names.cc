#include "compiler/ops/onnx/attribute_names.h"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/ops/op_info.h"
#include "graph/captures.h"
#include "support/status.h"

namespace subjit::ops {
namespace {

struct Row {
  std::string_view op_type;
  Interval opsets;
  const char* names;  // With spaces between them.
};

// Sorted by op. An op with no row has no attributes. tests/cli/test_attributes.py compares these
// with ONNX's schemas.
constexpr Row kRows[] = {
    {"Add", {1, 6}, "axis broadcast"},
    {"AffineGrid", Since(20), "align_corners"},
    {"And", {1, 6}, "axis broadcast"},
    {"ArgMax", Since(1), "axis keepdims"},
    {"ArgMax", Since(12), "select_last_index"},
    {"ArgMin", Since(1), "axis keepdims"},
    {"ArgMin", Since(12), "select_last_index"},
    {"Attention", Since(23),
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision"},
    {"Attention", Since(25), "left_window_size right_window_size"},
    {"AveragePool", Since(1), "auto_pad kernel_shape pads strides"},
    {"AveragePool", Since(7), "count_include_pad"},
    {"AveragePool", Since(10), "ceil_mode"},
    {"AveragePool", Since(19), "dilations"},
    {"BatchNormalization", Since(1), "epsilon momentum"},
    {"BatchNormalization", {1, 8}, "spatial"},
    {"BatchNormalization", {1, 6}, "is_test"},
    {"BatchNormalization", Since(14), "training_mode"},
    {"Bernoulli", Since(15), "dtype seed"},
    {"BitCast", Since(26), "to"},
    {"BitShift", Since(11), "direction"},
    {"BlackmanWindow", Since(17), "output_datatype periodic"},
    {"Cast", Since(1), "to"},
    {"Cast", Since(19), "saturate"},
    {"Cast", Since(24), "round_mode"},
    {"CastLike", Since(19), "saturate"},
    {"CastLike", Since(24), "round_mode"},
    {"CausalConvWithState", Since(27), "activation"},
    {"Celu", Since(12), "alpha"},
    {"CenterCropPad", Since(18), "axes"},
    {"Clip", {1, 10}, "max min"},
    {"Col2Im", Since(18), "dilations pads strides"},
    {"Compress", Since(9), "axis"},
    {"Concat", Since(1), "axis"},
    {"ConcatFromSequence", Since(11), "axis new_axis"},
    {"Constant", Since(1), "value"},
    {"Constant", Since(11), "sparse_value"},
    {"Constant", Since(12),
     "value_float value_floats value_int value_ints value_string value_strings"},
    {"ConstantOfShape", Since(9), "value"},
    {"Conv", Since(1), "auto_pad dilations group kernel_shape pads strides"},
    {"ConvInteger", Since(10), "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", Since(1),
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"CumProd", Since(26), "exclusive reverse"},
    {"CumSum", Since(11), "exclusive reverse"},
    {"DFT", Since(17), "inverse onesided"},
    {"DFT", {17, 19}, "axis"},
    {"DeformConv", Since(19), "dilations group kernel_shape offset_group pads strides"},
    {"DepthToSpace", Since(1), "blocksize"},
    {"DepthToSpace", Since(11), "mode"},
    {"DequantizeLinear", Since(13), "axis"},
    {"DequantizeLinear", Since(21), "block_size"},
    {"DequantizeLinear", Since(23), "output_dtype"},
    {"Div", {1, 6}, "axis broadcast"},
    {"Dropout", {1, 11}, "ratio"},
    {"Dropout", {1, 6}, "is_test"},
    {"Dropout", Since(12), "seed"},
    {"Einsum", Since(12), "equation"},
    {"Elu", Since(1), "alpha"},
    {"Equal", {1, 6}, "axis broadcast"},
    {"EyeLike", Since(9), "dtype k"},
    {"Flatten", Since(1), "axis"},
    {"GRU", Since(1), "activation_alpha activation_beta activations clip direction hidden_size"},
    {"GRU", {1, 6}, "output_sequence"},
    {"GRU", Since(3), "linear_before_reset"},
    {"GRU", Since(14), "layout"},
    {"Gather", Since(1), "axis"},
    {"GatherElements", Since(11), "axis"},
    {"GatherND", Since(12), "batch_dims"},
    {"Gelu", Since(20), "approximate"},
    {"Gemm", Since(1), "alpha beta transA transB"},
    {"Gemm", {1, 6}, "broadcast"},
    {"GlobalLpPool", Since(1), "p"},
    {"Greater", {1, 6}, "axis broadcast"},
    {"GridSample", Since(16), "align_corners mode padding_mode"},
    {"GroupNormalization", Since(18), "epsilon num_groups"},
    {"GroupNormalization", Since(21), "stash_type"},
    {"HammingWindow", Since(17), "output_datatype periodic"},
    {"HannWindow", Since(17), "output_datatype periodic"},
    {"HardSigmoid", Since(1), "alpha beta"},
    {"Hardmax", Since(1), "axis"},
    {"If", Since(1), "else_branch then_branch"},
    {"InstanceNormalization", Since(1), "epsilon"},
    {"IsInf", Since(10), "detect_negative detect_positive"},
    {"LRN", Since(1), "alpha beta bias size"},
    {"LSTM", Since(1),
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"LSTM", {1, 6}, "output_sequence"},
    {"LSTM", Since(14), "layout"},
    {"LayerNormalization", Since(1), "axis epsilon stash_type"},
    {"LeakyRelu", Since(1), "alpha"},
    {"Less", {1, 6}, "axis broadcast"},
    {"LinearAttention", Since(27), "chunk_size kv_num_heads q_num_heads scale update_rule"},
    {"LogSoftmax", Since(1), "axis"},
    {"Loop", Since(1), "body"},
    {"LpNormalization", Since(1), "axis p"},
    {"LpPool", Since(1), "auto_pad kernel_shape p pads strides"},
    {"LpPool", Since(18), "ceil_mode dilations"},
    {"MaxPool", Since(1), "auto_pad kernel_shape pads strides"},
    {"MaxPool", Since(8), "storage_order"},
    {"MaxPool", Since(10), "ceil_mode dilations"},
    {"MaxRoiPool", Since(1), "pooled_shape spatial_scale"},
    {"MaxUnpool", Since(9), "kernel_shape pads strides"},
    {"MeanVarianceNormalization", Since(9), "axes"},
    {"MelWeightMatrix", Since(17), "output_datatype"},
    {"Mod", Since(10), "fmod"},
    {"Mul", {1, 6}, "axis broadcast"},
    {"Multinomial", Since(7), "dtype sample_size seed"},
    {"NegativeLogLikelihoodLoss", Since(12), "ignore_index reduction"},
    {"NonMaxSuppression", Since(10), "center_point_box"},
    {"OneHot", Since(9), "axis"},
    {"Optional", Since(15), "type"},
    {"Or", {1, 6}, "axis broadcast"},
    {"Pad", Since(1), "mode"},
    {"Pad", {1, 10}, "value"},
    {"Pad", {2, 10}, "pads"},
    {"Pow", {1, 6}, "axis broadcast"},
    {"QLinearConv", Since(10), "auto_pad dilations group kernel_shape pads strides"},
    {"QuantizeLinear", Since(13), "axis"},
    {"QuantizeLinear", Since(19), "saturate"},
    {"QuantizeLinear", Since(21), "block_size output_dtype"},
    {"QuantizeLinear", Since(23), "precision"},
    {"RMSNormalization", Since(23), "axis epsilon stash_type"},
    {"RNN", Since(1), "activation_alpha activation_beta activations clip direction hidden_size"},
    {"RNN", {1, 6}, "output_sequence"},
    {"RNN", Since(14), "layout"},
    {"RandomNormal", Since(1), "dtype mean scale seed shape"},
    {"RandomNormalLike", Since(1), "dtype mean scale seed"},
    {"RandomUniform", Since(1), "dtype high low seed shape"},
    {"RandomUniformLike", Since(1), "dtype high low seed"},
    {"Range", Since(27), "stash_type"},
    {"ReduceL1", Since(1), "keepdims"},
    {"ReduceL1", {1, 17}, "axes"},
    {"ReduceL1", Since(18), "noop_with_empty_axes"},
    {"ReduceL2", Since(1), "keepdims"},
    {"ReduceL2", {1, 17}, "axes"},
    {"ReduceL2", Since(18), "noop_with_empty_axes"},
    {"ReduceLogSum", Since(1), "keepdims"},
    {"ReduceLogSum", {1, 17}, "axes"},
    {"ReduceLogSum", Since(18), "noop_with_empty_axes"},
    {"ReduceLogSumExp", Since(1), "keepdims"},
    {"ReduceLogSumExp", {1, 17}, "axes"},
    {"ReduceLogSumExp", Since(18), "noop_with_empty_axes"},
    {"ReduceMax", Since(1), "keepdims"},
    {"ReduceMax", {1, 17}, "axes"},
    {"ReduceMax", Since(18), "noop_with_empty_axes"},
    {"ReduceMean", Since(1), "keepdims"},
    {"ReduceMean", {1, 17}, "axes"},
    {"ReduceMean", Since(18), "noop_with_empty_axes"},
    {"ReduceMin", Since(1), "keepdims"},
    {"ReduceMin", {1, 17}, "axes"},
    {"ReduceMin", Since(18), "noop_with_empty_axes"},
    {"ReduceProd", Since(1), "keepdims"},
    {"ReduceProd", {1, 17}, "axes"},
    {"ReduceProd", Since(18), "noop_with_empty_axes"},
    {"ReduceSum", Since(1), "keepdims"},
    {"ReduceSum", {1, 12}, "axes"},
    {"ReduceSum", Since(13), "noop_with_empty_axes"},
    {"ReduceSumSquare", Since(1), "keepdims"},
    {"ReduceSumSquare", {1, 17}, "axes"},
    {"ReduceSumSquare", Since(18), "noop_with_empty_axes"},
    {"Reshape", Since(14), "allowzero"},
    {"Resize", Since(10), "mode"},
    {"Resize", Since(11),
     "coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "nearest_mode"},
    {"Resize", Since(18), "antialias axes keep_aspect_ratio_policy"},
    {"ReverseSequence", Since(10), "batch_axis time_axis"},
    {"RoiAlign", Since(10), "mode output_height output_width sampling_ratio spatial_scale"},
    {"RoiAlign", Since(16), "coordinate_transformation_mode"},
    {"RotaryEmbedding", Since(23), "interleaved num_heads rotary_embedding_dim"},
    {"STFT", Since(17), "onesided"},
    {"Scan", Since(8), "body num_scan_inputs"},
    {"Scan", {8, 8}, "directions"},
    {"Scan", Since(9),
     "scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
    {"Scatter", Since(9), "axis"},
    {"ScatterElements", Since(11), "axis"},
    {"ScatterElements", Since(16), "reduction"},
    {"ScatterND", Since(16), "reduction"},
    {"Selu", Since(1), "alpha gamma"},
    {"SequenceEmpty", Since(11), "dtype"},
    {"SequenceMap", Since(17), "body"},
    {"Shape", Since(15), "end start"},
    {"Shrink", Since(9), "bias lambd"},
    {"SimplifiedLayerNormalization", Since(1), "axis epsilon stash_type"},
    {"Slice", {1, 9}, "axes ends starts"},
    {"Softmax", Since(1), "axis"},
    {"SoftmaxCrossEntropyLoss", Since(12), "ignore_index reduction"},
    {"SpaceToDepth", Since(1), "blocksize"},
    {"Split", Since(1), "axis"},
    {"Split", {1, 12}, "split"},
    {"Split", Since(18), "num_outputs"},
    {"SplitToSequence", Since(11), "axis keepdims"},
    {"Squeeze", {1, 12}, "axes"},
    {"Sub", {1, 6}, "axis broadcast"},
    {"Swish", Since(24), "alpha"},
    {"TensorScatter", Since(24), "axis mode"},
    {"TfIdfVectorizer", Since(9),
     "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
     "pool_strings weights"},
    {"ThresholdedRelu", Since(10), "alpha"},
    {"TopK", Since(1), "axis"},
    {"TopK", {1, 9}, "k"},
    {"TopK", Since(11), "largest sorted"},
    {"Transpose", Since(1), "perm"},
    {"Trilu", Since(14), "upper"},
    {"Unique", Since(11), "axis sorted"},
    {"Unsqueeze", {1, 12}, "axes"},
    {"Upsample", Since(1), "mode"},
    {"Upsample", {1, 6}, "height_scale width_scale"},
    {"Upsample", {7, 8}, "scales"},
    {"Xor", {1, 6}, "axis broadcast"},
    {"com.microsoft.Attention",
     {1, 1},
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
     "rotary_embedding_dim scale unidirectional"},
    {"com.microsoft.ConvGrad", {1, 1}, "auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft.DequantizeLinear", {1, 1}, "axis"},
    {"com.microsoft.DynamicQuantizeLSTM",
     {1, 1},
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"com.microsoft.EmbedLayerNormalization", {1, 1}, "epsilon mask_index_type"},
    {"com.microsoft.FusedConv",
     {1, 1},
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft.FusedGemm",
     {1, 1},
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"com.microsoft.FusedMatMul", {1, 1}, "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.GatherBlockQuantized", {1, 1}, "bits block_size gather_axis quantize_axis"},
    {"com.microsoft.GroupQueryAttention",
     {1, 1},
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
     "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
     "scale sliding_window_cache smooth_softmax softcap v_quant_type"},
    {"com.microsoft.MatMulBnb4", {1, 1}, "K N block_size quant_type training_mode transB"},
    {"com.microsoft.MatMulNBits", {1, 1}, "K N accuracy_level bits block_size weight_prepacked"},
    {"com.microsoft.MoE",
     {1, 1},
     "activation_alpha activation_beta activation_type k normalize_routing_weights "
     "swiglu_fusion swiglu_limit swiglu_limit_after_activation use_sparse_mixer"},
    {"com.microsoft.MultiHeadAttention",
     {1, 1},
     "mask_filter_value num_heads scale unidirectional"},
    {"com.microsoft.NhwcMaxPool", {1, 1}, "auto_pad ceil_mode dilations kernel_shape pads strides"},
    {"com.microsoft.QAttention",
     {1, 1},
     "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
    {"com.microsoft.QGemm", {1, 1}, "alpha transA transB"},
    {"com.microsoft.QLinearAveragePool",
     {1, 1},
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"com.microsoft.QLinearConcat", {1, 1}, "axis"},
    {"com.microsoft.QLinearConv",
     {1, 1},
     "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"com.microsoft.QLinearGlobalAveragePool", {1, 1}, "channels_last"},
    {"com.microsoft.QLinearLeakyRelu", {1, 1}, "alpha"},
    {"com.microsoft.QLinearReduceMean", {1, 1}, "axes keepdims"},
    {"com.microsoft.QLinearSoftmax", {1, 1}, "axis opset"},
    {"com.microsoft.QuantizeLinear", {1, 1}, "axis"},
    {"com.microsoft.QuickGelu", {1, 1}, "alpha"},
    {"com.microsoft.RotaryEmbedding",
     {1, 1},
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    {"com.microsoft.SkipLayerNormalization", {1, 1}, "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", {1, 1}, "epsilon"},
    {"com.microsoft.TransposeMatMul", {1, 1}, "alpha transA transB"},
    {"subjit.Gradient", {1, 1}, "outputs"},
    {"subjit.Part", {1, 1}, "axis rank ranks"},
    {"subjit.Unpack", {1, 1}, "shape to"},
    {"subjit.Whole", {1, 1}, "axis rank ranks"},
    {"subjit.WholeExtent", {1, 1}, "axis rank ranks"},
};
static_assert(std::ranges::is_sorted(kRows, {}, &Row::op_type));

bool Lists(const Row& row, const std::string& name) {
  const auto names = absl::StrSplit(row.names, ' ');
  return std::find(names.begin(), names.end(), name) != names.end();
}

absl::Status NoSuchAttribute(const GraphNode& node, const std::string& name,
                             std::span<const Row> rows) {
  std::string elsewhere;
  std::vector<std::string> names;
  for (const Row& row : rows) {
    if (row.opsets.contains(node.opset)) {
      for (absl::string_view known : absl::StrSplit(row.names, ' ')) names.emplace_back(known);
    } else if (Lists(row, name)) {
      elsewhere = node.opset < row.opsets.first
                      ? absl::StrCat(" (it was added in opset ", row.opsets.first, ")")
                      : absl::StrCat(" (that changed in opset ", row.opsets.last + 1, ")");
    }
  }
  std::ranges::sort(names);
  return InvalidArgument(node.op_type, " has no attribute \"", name, "\" in opset ", node.opset,
                         elsewhere, "; it takes ",
                         names.empty() ? "none" : absl::StrJoin(names, ", "));
}

}  // namespace

std::string QualifiedName(const GraphNode& node) {
  return node.domain.empty() ? node.op_type : absl::StrCat(node.domain, ".", node.op_type);
}

absl::Status CheckAttributeNames(const GraphNode& node) {
  const std::string op = QualifiedName(node);
  const std::span<const Row> rows =
      std::ranges::equal_range(kRows, std::string_view(op), {}, &Row::op_type);
  for (const auto& attribute : node.attributes) {
    const std::string& name = attribute.first;
    if (name.starts_with("__") || name == kCapturesAttribute) continue;
    const auto has_it = [&](const Row& row) {
      return row.opsets.contains(node.opset) && Lists(row, name);
    };
    if (std::ranges::none_of(rows, has_it)) return NoSuchAttribute(node, name, rows);
  }
  return absl::OkStatus();
}

}  // namespace subjit::ops
