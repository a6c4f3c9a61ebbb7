// Builds, partitions and launches a graph in C99.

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
