// Damages a valid node of every op in seeded ways. Each result must run, or be refused with a
// message that names the node.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <limits>
#include <map>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/compile.h"
#include "compiler/lower/lower.h"
#include "compiler/lower/op_table.h"
#include "compiler/reference/evaluator.h"
#include "gtest/gtest.h"
#include "support/overloaded.h"
#include "tests/support/graphs.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace subjit {
namespace {

constexpr int kMutantsPerNode = 300;

// "attributes|operands" by op, or by op and the first opset of a row. An operand is a dtype's
// letter and a shape, which is filled with zeros and ones, and then optionally its integers. Any
// other op takes tensors of one shape.
const std::map<std::string, std::string>& Examples() {
  static const std::map<std::string, std::string> kExamples = {
      {"AffineGrid", "align_corners=1|f2,2,3 l4=2,1,3,3"},
      {"ArgMax", "axis=1,keepdims=0,select_last_index=1|f2,3"},
      {"Attention",
       "is_causal=1,q_num_heads=4,kv_num_heads=2,softcap=1.0,qk_matmul_output_mode=1|f1,3,8 f1,2,4 "
       "f1,2,6 f3,3 f1,2,1,2 f1,2,1,3"},
      {"AveragePool",
       "kernel_shape=[2,3],strides=[2,1],pads=[1,0,0,1],dilations=[1,2],ceil_mode=1|f1,2,5,6"},
      {"BatchNormalization6", "spatial=0,is_test=0|f2,3 f3 f3 f3 f3"},
      {"BatchNormalization", "training_mode=1|f2,3,4 f3 f3 f3 f3"},
      {"BitCast", "to=6|f3"},
      {"BitShift", "direction=\"LEFT\"|u3 u3"},
      {"BlackmanWindow", "periodic=0,output_datatype=1|l=5"},
      {"Cast", "to=7|f3"},
      {"CausalConvWithState", "activation=\"silu\"|f1,2,4 f2,1,3 f2 f1,2,2"},
      {"CenterCropPad", "axes=[1,0]|f3,4 l2=2,6"},
      {"Clip11", "|f3 f f"},
      {"Col2Im", "strides=[1,1],pads=[0,0,0,0],dilations=[1,1]|f1,4,4 l2=3,3 l2=2,2"},
      {"Concat", "axis=1|f2,3 f2,1"},
      {"Constant", "value_ints=[1,2]|"},
      {"ConstantOfShape", "|l2=2,3"},
      {"Conv",
       "group=2,kernel_shape=[2,3],strides=[2,1],pads=[1,0,0,1],dilations=[1,2],auto_pad="
       "\"NOTSET\"|f1,4,5,6 f2,2,2,3 f2"},
      {"ConvInteger", "strides=[2],auto_pad=\"SAME_LOWER\"|u1,2,5 u3,2,2 u u3"},
      {"ConvTranspose",
       "group=2,strides=[2,3],pads=[1,0,0,1],dilations=[1,2],output_padding=[1,0],output_shape=[6,"
       "9]|f1,4,3,3 f4,1,2,3 f2"},
      {"com.microsoft.Attention",
       "num_heads=2,unidirectional=1,qkv_hidden_sizes=[4,4,4],past_present_share_buffer=1,mask_"
       "filter_value=-9.0|f2,3,5 f5,12 f12 i4 f2,2,2,6,2 f1,2,3,5 i=2"},
      {"com.microsoft.GroupQueryAttention",
       "num_heads=4,kv_num_heads=2,do_rotary=1,local_window_size=2,softcap=1.0,qk_output=1|f2,1,16 "
       "f2,1,8 f2,1,8 f2,2,5,4 f2,2,5,4 i2=2,1 i=3 f5,2 f5,2 l2,1 f1,4,1,3 f4"},
      {"com.microsoft.MultiHeadAttention",
       "num_heads=2,unidirectional=1,scale=1.0|f2,3,4 f2,2,4 f2,2,6 f14 i2,3 f2,1,3,3 f2,2,4,2 "
       "f2,2,4,3 i=1"},
      {"com.microsoft.RotaryEmbedding",
       "num_heads=2,interleaved=1,rotary_embedding_dim=2|f2,3,8 l2,3 f5,1 f5,1"},
      {"com.microsoft.ConvGrad",
       "group=2,strides=[2,1],pads=[1,0,0,1],dilations=[1,2]|f1,2,3,3 f1,4,5,6 f2,2,2,3"},
      {"CumProd", "exclusive=1|f2,3 l=1"},
      {"CumSum", "exclusive=1,reverse=1|f2,3 l=1"},
      {"DFT17", "axis=1,onesided=1,inverse=1|f1,5,2 l=8"},
      {"DFT", "onesided=1|f1,5,1 l=70 l=1"},
      {"DeformConv",
       "group=1,offset_group=1,strides=[1,1],pads=[0,0,0,0]|f1,2,3,3 f1,2,2,2 f1,8,2,2 f1 "
       "f1,4,2,2"},
      {"DepthToSpace", "blocksize=2,mode=\"CRD\"|f1,8,2,3"},
      {"DequantizeLinear", "axis=1,block_size=2|u2,3 f2,2 u2,2"},
      {"Det", "|f2,3,3"},
      {"Dropout12", "|f3 f=0 b=1"},
      {"Einsum", "equation=\"...ii,...ij->...j\"|f2,3,3 f2,3,4"},
      {"Expand", "|f3,1 l3=2,1,4"},
      {"EyeLike", "k=1,dtype=7|f2,3"},
      {"Flatten", "axis=1|f2,3,4"},
      {"GRU", "hidden_size=2,linear_before_reset=0,layout=1|f2,3,4 f1,6,4 f1,6,2 f1,12 i2 f2,1,2"},
      {"Gather", "axis=1|f2,3 l2,2"},
      {"GatherElements", "axis=1|f2,3 l2,2"},
      {"GatherND", "batch_dims=1|f2,3,4 l2,5,1"},
      {"Gemm", "transA=1,transB=0,alpha=2.0,beta=2.0|f3,2 f3,4 f4"},
      {"GlobalLpPool", "p=3|f1,2,3"},
      {"GridSample",
       "mode=\"cubic\",padding_mode=\"reflection\",align_corners=1|f1,2,3,4 f1,2,2,2"},
      {"GroupNormalization", "num_groups=2,stash_type=1|f1,4,3 f4 f4"},
      {"HammingWindow", "|l=5"},
      {"HannWindow", "|l=5"},
      {"Hardmax", "axis=1|f2,3,4"},
      {"InstanceNormalization", "|f1,2,3 f2 f2"},
      {"LRN", "size=3,beta=0.5|f1,4,2"},
      {"LSTM",
       "hidden_size=1,direction=\"bidirectional\",clip=1.0|f3,2,4 f2,4,4 f2,4,1 f2,8 i2 f2,2,1 "
       "f2,2,1 f2,3"},
      {"LayerNormalization", "axis=1,stash_type=1|f2,3,4 f3,4 f4"},
      {"LinearAttention",
       "q_num_heads=2,kv_num_heads=1,update_rule=\"gated_delta\"|f1,3,4 f1,3,2 f1,3,5 f1,1,2,5 "
       "f1,3,2 f1,3,1"},
      {"LpNormalization", "axis=1,p=1|f2,3"},
      {"LpPool", "kernel_shape=[2],p=3,strides=[2],auto_pad=\"SAME_UPPER\"|f1,2,5"},
      {"MatMul", "|f2,1,3,4 f5,4,2"},
      {"MatMulInteger", "|u2,3 u3,4 u2 u4"},
      {"MaxPool", "kernel_shape=[2,3],strides=[2,1],pads=[1,0,0,1],storage_order=1|f1,2,5,6"},
      {"MaxRoiPool", "pooled_shape=[2,2],spatial_scale=2.0|f2,1,4,4 f3,5"},
      {"MaxUnpool", "kernel_shape=[2],strides=[2],pads=[0,0]|f1,1,2 l1,1,2 l3=1,1,5"},
      {"MeanVarianceNormalization", "axes=[0,2]|f2,3,4"},
      {"MelWeightMatrix", "output_datatype=1|l=4 l=16 l=8000 f=0 f=4000"},
      {"NegativeLogLikelihoodLoss", "ignore_index=1,reduction=\"mean\"|f2,3,4 l2,4 f3"},
      {"OneHot", "axis=1|l2,2 l=3 f2"},
      {"Pad", "mode=\"reflect\"|f2,3 l2=4,-1 f l1=1"},
      {"QLinearConv", "group=1|u1,2,5 f=1 u u3,2,2 f3 u3 f=1 u i3"},
      {"QLinearMatMul", "|u2,3 f2 u2 u3,4 f4 u4 f=1 u"},
      {"QuantizeLinear", "axis=1,output_dtype=2,precision=1|f2,3 f3 u3"},
      {"RMSNormalization", "axis=1|f2,3 f3"},
      {"RNN",
       "activations=[\"Affine\"],activation_alpha=[2.0],activation_beta=[1.0]|f3,2,4 f1,2,4 "
       "f1,2,2"},
      {"Range", "|l=1 l=9 l=2"},
      {"ReduceMean", "keepdims=0,noop_with_empty_axes=1|f2,3,4 l2=0,-1"},
      {"Reshape", "allowzero=0|f2,3,4 l3=0,-1,2"},
      {"Resize10", "mode=\"linear\"|f2,3 f2=1,2"},
      {"Resize",
       "mode=\"cubic\",antialias=1,axes=[1,0],coordinate_transformation_mode=\"tf_crop_and_"
       "resize\",keep_aspect_ratio_policy=\"not_larger\"|f4,6 f4 f0 l2=3,3"},
      {"ReverseSequence", "time_axis=0,batch_axis=1|f2,3 l3"},
      {"RoiAlign",
       "mode=\"avg\",output_height=2,output_width=2,sampling_ratio=0,spatial_scale=2.0|f2,1,4,4 "
       "f3,4 l3"},
      {"RotaryEmbedding", "num_heads=2,interleaved=1,rotary_embedding_dim=2|f1,3,8 f5,1 f5,1 l1,3"},
      {"STFT", "onesided=1|f1,20,1 l=3 f8 l=8"},
      {"Scan",
       "num_scan_inputs=2,scan_input_axes=[1,0],scan_input_directions=[1,0],scan_output_axes=[1],"
       "scan_output_directions=[1],body=b(float[] s,float[] u,float[] v)=>(float[] t,float[] w)"
       "{t=Add(s,u) w=Mul(t,v)}|f2 f2,3 f3"},
      {"Scatter", "axis=1|f2,3 l2,2 f2,2"},
      {"ScatterElements", "axis=1,reduction=\"add\"|f2,3 l2,2 f2,2"},
      {"ScatterND", "reduction=\"max\"|f2,3 l4,1 f4,3"},
      {"Shape", "start=1,end=-1|f2,3,4"},
      {"Slice", "|f4,5 l2=1,-1 l2=9,0 l2=0,1 l2=2,-2"},
      {"Softmax", "axis=1|f2,3"},
      {"SoftmaxCrossEntropyLoss", "reduction=\"none\"|f2,3 l2"},
      {"SpaceToDepth", "blocksize=2|f1,2,4,6"},
      {"Split", "axis=1,num_outputs=1|f2,3 l1=3"},
      {"Squeeze", "|f2,1 l1=1"},
      {"TensorScatter", "axis=1,mode=\"circular\"|f2,4,3 f2,2,3 l2"},
      {"TfIdfVectorizer",
       "mode=\"TFIDF\",min_gram_length=1,max_gram_length=2,max_skip_count=1,ngram_counts=[0,1],"
       "ngram_indexes=[1,0],pool_int64s=[1,0,1],weights=[1.0,2.0]|l2,5"},
      {"Tile", "|f2,1 l2=2,3"},
      {"TopK1", "k=2,axis=1|f2,3"},
      {"TopK", "axis=1,largest=0|f2,70 l1=20"},
      {"Transpose", "perm=[1,2,0]|f2,3,4"},
      {"Trilu", "upper=0|f2,3 l=1"},
      {"Unsqueeze", "|f2,3 l2=0,-1"},
      {"Upsample1", "scales=[1.0,2.5]|f2,3"},
      {"Upsample", "|f2,3 f2=1,2"},
      {"subjit.MatMulInt4Tiles", "|f3,64 u1,2,32,4 f2,8,2"},
      {"subjit.Part", "axis=1,rank=0,ranks=1|f2,3"},
      {"subjit.Whole", "axis=1,rank=0,ranks=1|f2,3 l1=3"},
      {"subjit.Unpack", "to=22,shape=[3,3]|u5"},
      {"com.microsoft.BiasAdd", "|f1,2,4 f4 f1,2,4"},
      {"com.microsoft.BiasGelu", "|f2,4 f4"},
      {"com.microsoft.BiasSplitGelu", "|f1,2,4 f4"},
      {"com.microsoft.DequantizeLinear", "axis=0|u2,3 f2 u2"},
      {"com.microsoft.DynamicQuantizeLSTM",
       "hidden_size=2|f3,1,4 u1,4,8 u1,2,8 f1,16 i1=2 f1,1,2 f1,1,2 f1,6 f1 u1 f1,8 u1,8"},
      {"com.microsoft.DynamicQuantizeMatMul", "|f2,3 u3,4 f4 u4 f4"},
      {"com.microsoft.EmbedLayerNormalization",
       "epsilon=0.1|i2,3 i2,3 f5,4 f3,4 f2,4 f4 f4 i2,3 i2,3"},
      {"com.microsoft.FastGelu", "|f2,4 f4"},
      {"com.microsoft.FusedConv",
       "activation=\"Clip\",activation_params=[0.0,1.0]|f1,2,4 f3,2,2 f3 f1,3,3"},
      {"com.microsoft.FusedGemm", "activation=\"Elu\",activation_alpha=0.5,transB=1|f2,3 f4,3 f4"},
      {"com.microsoft.FusedMatMul", "transA=1,transBatchB=1,alpha=0.5|f2,3,4 f3,2,5"},
      {"com.microsoft.GatherBlockQuantized",
       "bits=4,block_size=16,gather_axis=0,quantize_axis=1|u3,16 l2 f3,2 u3,1"},
      {"com.microsoft.GemmFastGelu", "|f2,3 f3,4 f4"},
      {"com.microsoft.MatMulBnb4", "K=16,N=3,block_size=16,quant_type=1,transB=1|f2,16 u24 f3"},
      {"com.microsoft.MatMulIntegerToFloat", "|u2,3 u3,4 f f4 u u4 f4"},
      {"com.microsoft.MatMulNBits",
       "K=30,N=5,bits=4,block_size=16,accuracy_level=4|f2,30 u5,2,8 f5,2 u5,1"},
      {"com.microsoft.MoE",
       "k=2,activation_type=\"swiglu\",swiglu_fusion=1,normalize_routing_weights=1|f2,3 f2,4 "
       "f4,6,3 f4,6 f4,3,3 f4,3"},
      {"com.microsoft.NhwcMaxPool", "kernel_shape=[2,2]|u1,3,3,2"},
      {"com.microsoft.QAttention",
       "num_heads=2,unidirectional=1|u1,3,4 u4,12 f12 f f i1=2 u u f2,1,2,1,2"},
      {"com.microsoft.QGemm", "transB=1,alpha=0.5|u2,3 f u u4,3 f4 u4 i4 f u"},
      {"com.microsoft.QLinearAdd", "|u2,3 f u u3 f u f u"},
      {"com.microsoft.QLinearAveragePool", "kernel_shape=[2],channels_last=1|u1,4,2 f u f u"},
      {"com.microsoft.QLinearConcat", "axis=0|f u u2,3 f u u1,3 f u"},
      {"com.microsoft.QLinearConv", "channels_last=1|u1,4,2 f u u3,2,2 f3 u3 f u i3"},
      {"com.microsoft.QLinearGlobalAveragePool", "channels_last=1|u1,4,2 f u f u"},
      {"com.microsoft.QLinearLeakyRelu", "alpha=0.1|u3 f u f u"},
      {"com.microsoft.QLinearMul", "|u2,3 f u u3 f u f u"},
      {"com.microsoft.QLinearReduceMean", "axes=[1],keepdims=0|u2,3 f u f u"},
      {"com.microsoft.QLinearSigmoid", "|u3 f u f u"},
      {"com.microsoft.QLinearSoftmax", "axis=1,opset=13|u2,3 f u f u"},
      {"com.microsoft.QLinearWhere", "|b3 u3 f u u3 f u f u"},
      {"com.microsoft.QuantizeLinear", "axis=0|f2,3 f2 u2"},
      {"com.microsoft.QuickGelu", "alpha=1.0|f3"},
      {"com.microsoft.SkipLayerNormalization", "epsilon=0.1|f1,2,4 f2,4 f4 f4 f4"},
      {"com.microsoft.SkipSimplifiedLayerNormalization", "epsilon=0.1|f1,2,4 f2,4 f4 f4"},
      {"com.microsoft.TransposeMatMul", "transA=1|f3,4 f3,5"},
  };
  return kExamples;
}

// One node, whose input i is operands[i].
struct Subject {
  GraphNode node;
  std::vector<Tensor> operands;
};

Tensor ZerosAndOnes(DType dtype, const Shape& shape) {
  return RandomTensor(dtype, shape, /*seed=*/1, 0, IsFloat(dtype) ? 1 : 2);
}

Tensor ParseOperand(const std::string& text) {
  const std::map<char, DType> dtypes = {{'b', DType::kBool},
                                        {'f', DType::kFloat32},
                                        {'i', DType::kInt32},
                                        {'l', DType::kInt64},
                                        {'u', DType::kUInt8}};
  std::vector<std::vector<int64_t>> lists;
  for (absl::string_view list : absl::StrSplit(text.substr(1), '=')) {
    lists.emplace_back();
    for (absl::string_view number : absl::StrSplit(list, ',', absl::SkipEmpty())) {
      lists.back().push_back(std::stoll(std::string(number)));
    }
  }
  const Shape shape(lists[0].begin(), lists[0].end());
  const DType dtype = dtypes.at(text[0]);
  return lists.size() == 1 ? ZerosAndOnes(dtype, shape) : Ints(shape, lists[1], dtype);
}

Subject ValidSubject(const ops::OpInfo& op) {
  auto example = Examples().find(absl::StrCat(op.name, op.opsets.first));
  if (example == Examples().end()) example = Examples().find(op.name);
  Subject subject;
  if (example == Examples().end()) {
    const auto first =
        std::ranges::find_if(kDTypes.rbegin(), kDTypes.rend(),
                             [&](const DTypeInfo& info) { return op.dtypes.contains(info.dtype); });
    subject.operands.assign(op.inputs.first, ZerosAndOnes(first->dtype, {2, 3}));
  } else {
    const std::vector<std::string> parts = absl::StrSplit(example->second, '|');
    const std::string attributes = parts[0].empty() ? "" : "<" + parts[0] + ">";
    subject.node =
        ParseGraph("(float x) => (float y) { y = custom.Op" + attributes + "(x) }").nodes[0];
    for (absl::string_view operand : absl::StrSplit(parts[1], ' ', absl::SkipEmpty())) {
      subject.operands.push_back(ParseOperand(std::string(operand)));
    }
  }
  subject.node = {.name = "subject",
                  .op_type = op.name,
                  .opset = op.opsets.last,
                  .attributes = subject.node.attributes};
  for (ValueId id = 0; id < subject.operands.size(); ++id) subject.node.inputs.push_back(id);
  subject.node.outputs.resize(1);
  GraphNode& node = subject.node;
  if (const size_t dot = node.op_type.rfind('.'); dot != std::string::npos) {
    node.domain = node.op_type.substr(0, dot);
    node.op_type.erase(0, dot + 1);
  }
  // The newest opset that has the example's attributes.
  while (node.opset > op.opsets.first && !ops::FindOp(node).ok()) --node.opset;
  return subject;
}

class Mutator {
 public:
  explicit Mutator(int seed) : random_(seed) {}

  void Mutate(Subject& subject, const ops::OpInfo& op) {
    GraphNode& node = subject.node;
    const int64_t kind = Below(10);
    if (kind == 0) {
      node.opset = op.opsets.first + static_cast<int>(Below(op.opsets.last - op.opsets.first + 1));
      node.outputs.resize(1 + Below(std::min(op.traits.max_outputs, 5)));
    } else if (kind == 1 && !node.inputs.empty()) {
      Any(node.inputs) =
          Below(2) == 0 ? kNoValue : static_cast<ValueId>(Below(subject.operands.size()));
    } else if (kind < 6 && !node.attributes.empty()) {
      const std::string name = Any(node.attributes).first;
      Below(8) == 0 ? static_cast<void>(node.attributes.erase(name))
                    : Mutate(node.attributes[name]);
    } else if (!subject.operands.empty()) {
      Mutate(Any(subject.operands));
    }
  }

 private:
  int64_t Below(size_t limit) { return static_cast<int64_t>(random_() % limit); }

  template <typename Range>
  std::ranges::range_reference_t<Range> Any(Range& range) {
    return *std::next(std::begin(range), Below(std::size(range)));
  }

  int64_t Integer() {
    constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
    constexpr int64_t kExtremes[] = {kLargest, -kLargest - 1, (1LL << 31) - 1, 1LL << 32,
                                     -(1LL << 40)};
    return Below(4) == 0 ? Any(kExtremes) : Below(10) - 3;
  }

  float Float() {
    constexpr float kValues[] = {0, -1, 0.3, 1e-30, 1e9, 1e30, INFINITY, NAN};
    return Any(kValues);
  }

  template <typename List, typename Element>
  void MutateList(List& list, Element element) {
    const int64_t kind = list.empty() ? 0 : Below(8);
    if (kind == 0) list.push_back(element);
    if (kind == 1) list.pop_back();
    if (kind == 2) list.clear();
    if (kind > 2) Any(list) = element;
  }

  void Mutate(Attribute& attribute) {
    if (Below(16) == 0)
      attribute = Below(2) == 0 ? Attribute(1.0F) : Attribute(std::vector<int64_t>{1});
    std::visit(Overloaded{[&](int64_t& value) { value = Integer(); },
                          [&](float& value) { value = Float(); },
                          [&](std::string& text) { MutateList(text, Any(",.->ix")); },
                          [&](std::vector<int64_t>& list) { MutateList(list, Integer()); },
                          [&](std::vector<float>& list) { MutateList(list, Float()); },
                          [&](std::vector<std::string>& list) { MutateList(list, "Elu"); },
                          [](auto& /*other*/) {}},
               attribute);
  }

  void Mutate(Tensor& tensor) {
    const int64_t kind = Below(5);
    DType dtype = tensor.dtype();
    Shape shape = tensor.shape();
    if (kind == 0) dtype = Any(kEveryDType).dtype;
    if (kind == 1 || kind == 2) MutateList(shape, Below(4));
    Tensor changed = ZerosAndOnes(dtype, shape);
    for (int64_t i = 0; i < std::min(changed.size(), tensor.size()); ++i) {
      changed.SetDouble(i, tensor.GetDouble(i));
    }
    if (kind > 2 && changed.size() > 0) {
      const int64_t i = Below(changed.size());
      IsFloat(dtype) ? changed.SetDouble(i, Float()) : changed.SetInt(i, Integer());
    }
    tensor = changed;
  }

  std::mt19937 random_;
};

// Plans the node with dynamic shapes, and evaluates it unless it is large.
absl::Status Try(const Subject& subject, const Target& target) {
  Graph graph = {.nodes = {subject.node}};
  graph.values.resize(subject.operands.size() + subject.node.outputs.size());
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    (id < subject.operands.size() ? graph.inputs : graph.outputs).push_back(id);
  }
  graph.nodes[0].outputs = graph.outputs;
  const std::vector<bool> needed = ValuesNeededAtCompileTime(graph);
  Signature signature;
  for (const Tensor& x : subject.operands) {
    signature.push_back({x.dtype(), x.shape()});
    if (!needed[signature.size() - 1]) continue;
    signature.back().value.emplace(reinterpret_cast<const char*>(x.data()), x.byte_size());
  }
  absl::StatusOr<ir::Function> function = Lower(graph, signature);
  if (!function.ok()) {
    EXPECT_THAT(function, FailsWith("\"subject\""));
    return function.status();
  }
  SUBJIT_RETURN_IF_ERROR(Compile(*function, signature, target).status());
  const auto is_large = [](const ir::Instruction& instruction) {
    return instruction.type.size() > 10000;
  };
  if (subject.node.op_type == "Whole" || std::ranges::any_of(function->instructions, is_large))
    return absl::OkStatus();
  return ir::Evaluate(*function, subject.operands).status();
}

TEST(MutationTest, DamagedNodesRunOrAreRefused) {
  const Target targets[] = {ParseTarget(Platform::kCpu, "").value(),
                            ParseTarget(Platform::kHip, "gfx90a").value()};
  for (const ops::OpInfo* op : ops::AllOps()) {
    if (op->name == std::string_view("subjit.Gradient"))
      continue;  // It needs a Variable before it.
    const Subject valid = ValidSubject(*op);
    EXPECT_OK(Try(valid, targets[0])) << op->name << " needs an example";
    for (int seed = 0; seed < kMutantsPerNode; ++seed) {
      Subject subject = valid;
      Mutator mutator(seed);
      for (int i = 0; i <= seed % 3; ++i) mutator.Mutate(subject, *op);
      const absl::Status status = Try(subject, targets[seed % 2]);
      EXPECT_FALSE(absl::IsInternal(status)) << op->name << ", seed " << seed << ": " << status;
    }
  }
}

}  // namespace
}  // namespace subjit
