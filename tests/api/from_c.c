// The API in C99.

#include "tests/api/from_c.h"

#define TRY(call) \
  if ((status = (call)) != NULL) goto done

subjit_status* subjit_test_negate(const float* x, float* y, int64_t count) {
  const DLDataType float32 = {kDLFloat, 32, 1};
  subjit_status* status = NULL;
  subjit_graph* graph = NULL;
  subjit_graph* partitioned = NULL;
  subjit_launch* launch = NULL;
  int32_t x_id = 0;
  int32_t y_id = 0;
  const subjit_value input = {
      .struct_size = sizeof input, .name = "x", .kind = SUBJIT_VALUE_INPUT, .dtype = float32};
  const subjit_value output = {.struct_size = sizeof output};
  subjit_node node = {.struct_size = sizeof node,
                      .op_type = "Neg",
                      .opset = 13,
                      .inputs = &x_id,
                      .input_count = 1,
                      .outputs = &y_id,
                      .output_count = 1};
  const DLTensor from = {(void*)x, {kDLCPU, 0}, 1, float32, &count, NULL, 0};
  const DLTensor to = {y, {kDLCPU, 0}, 1, float32, &count, NULL, 0};

  TRY(subjit_graph_create(&graph));
  TRY(subjit_graph_add_value(graph, &input, &x_id));
  TRY(subjit_graph_add_value(graph, &output, &y_id));
  TRY(subjit_graph_add_node(graph, &node, NULL));
  TRY(subjit_graph_add_output(graph, y_id));
  TRY(subjit_graph_partition(graph, NULL, NULL, NULL, &partitioned));
  TRY(subjit_graph_get_node(partitioned, 0, &node));
  TRY(subjit_launch_create(node.compilation_key, NULL, &launch));
  TRY(subjit_launch_run_into(launch, &from, 1, &to, 1, NULL));

done:
  subjit_graph_destroy(graph);
  subjit_graph_destroy(partitioned);
  subjit_launch_destroy(launch);
  return status;
}

static float Term(const subjit_op_call* call) { return *(const float*)call->attributes[0]->values; }

static subjit_status* PlanShift(void* user, const subjit_op_call* call,
                                subjit_op_planner* planner) {
  const subjit_op_scalar term = {.is_real = 1, .real = Term(call)};
  const subjit_op_plan plan = {.struct_size = sizeof plan,
                               .outputs = call->inputs,
                               .output_count = 1,
                               .kernel = "shift",
                               .grid = {call->inputs[0].shape[0]},
                               .block = {1},
                               .scalars = &term,
                               .scalar_count = 1};
  (void)user;
  return subjit_op_set_plan(planner, &plan);
}

static subjit_status* ShiftOnHost(void* user, const subjit_op_call* call, const DLTensor* outputs) {
  (void)user;
  for (int64_t i = 0; i < outputs[0].shape[0]; ++i) {
    ((float*)outputs[0].data)[i] = ((const float*)call->inputs[0].data)[i] + Term(call);
  }
  return NULL;
}

subjit_status* subjit_test_register_shift(void) {
  const subjit_op op = {.struct_size = sizeof op,
                        .domain = "com.example",
                        .name = "Shift",
                        .source =
                            "__global__ void shift(float* x, float* y, float a) { y[blockIdx.x] = "
                            "x[blockIdx.x] + a; }",
                        .plan = PlanShift,
                        .host = ShiftOnHost};
  return subjit_register_op(&op);
}
