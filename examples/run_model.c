// Runs models/encoder_layer.onnx, whose path is the argument, through the C API.

#include <stdio.h>
#include <stdlib.h>
#include <subjit/subjit.h>

static void check(subjit_status* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", subjit_status_message(status));
  subjit_status_destroy(status);
  exit(EXIT_FAILURE);
}

int main(int argc, char** argv) {
  subjit_graph* model = NULL;
  subjit_session* session = NULL;
  check(subjit_graph_load(argc > 1 ? argv[1] : "encoder_layer.onnx", &model));
  check(subjit_session_create(model, NULL, &session));
  subjit_graph_destroy(model);

  float tokens[3][16] = {{1, 2}, {3, 4}, {5, 6}};
  int64_t shape[] = {1, 3, 16};
  const DLTensor input = {tokens, {kDLCPU, 0}, 3, {kDLFloat, 32, 1}, shape, NULL, 0};
  DLManagedTensor* output = NULL;
  check(subjit_session_run(session, &input, 1, &output, 1, NULL));
  printf("y[0, 0, 0] = %.3f\n", *(const float*)output->dl_tensor.data);

  output->deleter(output);
  subjit_session_destroy(session);
  return EXIT_SUCCESS;
}
