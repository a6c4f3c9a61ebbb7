// The subjit_graph_* functions that make, save and destroy whole graphs.

#include "api/graph_handle.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "api/boundary.h"
#include "api/options.h"
#include "graph/onnx_export.h"
#include "graph/onnx_import.h"
#include "graph/validate.h"
#include "passes/partition.h"
#include "runtime/session.h"

namespace subjit::api {
namespace {

// Registers the bodies of a saved model's Launch nodes, so that the host can launch them by key.
absl::Status ExportModel(absl::StatusOr<Graph> model, subjit_graph** graph) {
  SUBJIT_RETURN_IF_ERROR(model.status());
  for (GraphNode& node : model->nodes) {
    if (IsLaunch(node)) SUBJIT_RETURN_IF_ERROR(AdoptLaunchNode(*model, node));
  }
  *graph = new subjit_graph(*std::move(model));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Graph> ImportGraph(const subjit_graph* graph) {
  SUBJIT_REQUIRE(graph);
  Graph sorted = graph->graph();
  SUBJIT_RETURN_IF_ERROR(ValidateAndSort(sorted));
  return sorted;
}

extern "C" subjit_status* subjit_graph_create(subjit_graph** graph) {
  return Enter([&] {
    SUBJIT_REQUIRE(graph);
    *graph = new subjit_graph(Graph());
    return absl::OkStatus();
  });
}

extern "C" void subjit_graph_destroy(subjit_graph* graph) { delete graph; }

extern "C" subjit_status* subjit_graph_load(const char* path, subjit_graph** graph) {
  return Enter([&] {
    SUBJIT_REQUIRE(path);
    SUBJIT_REQUIRE(graph);
    return ExportModel(LoadOnnx(path), graph);
  });
}

extern "C" subjit_status* subjit_graph_parse(const void* bytes, size_t size, subjit_graph** graph) {
  return Enter([&] {
    SUBJIT_REQUIRE_ARRAY(bytes, size);
    SUBJIT_REQUIRE(graph);
    return ExportModel(ParseOnnx({static_cast<const char*>(bytes), size}), graph);
  });
}

extern "C" subjit_status* subjit_graph_save(const subjit_graph* graph, const char* path) {
  return Enter([&] {
    SUBJIT_REQUIRE(path);
    SUBJIT_ASSIGN_OR_RETURN(const Graph sorted, ImportGraph(graph));
    return SaveOnnx(sorted, path);
  });
}

extern "C" subjit_status* subjit_graph_partition(const subjit_graph* graph,
                                                 const subjit_options* options,
                                                 subjit_node_filter filter, void* user,
                                                 subjit_graph** partitioned) {
  return Enter([&] {
    SUBJIT_REQUIRE(partitioned);
    SUBJIT_ASSIGN_OR_RETURN(const Graph sorted, ImportGraph(graph));
    SUBJIT_ASSIGN_OR_RETURN(const Options settings, ImportOptions(options));

    PartitionOptions rules = PartitionOptionsOf(settings);
    const subjit_graph shown(&sorted, graph->nesting);
    absl::Status filter_status;
    if (filter != nullptr) {
      rules.predicate = [&](const Graph& /*graph*/, int node) {
        int keep = 0;
        if (filter_status.ok()) filter_status = ImportStatus(filter(user, &shown, node, &keep));
        return keep == 0;
      };
    }
    absl::StatusOr<Graph> result = Partition(sorted, rules);
    SUBJIT_RETURN_IF_ERROR(filter_status);
    SUBJIT_RETURN_IF_ERROR(result.status());
    *partitioned = new subjit_graph(*std::move(result), graph->nesting + 1);
    return absl::OkStatus();
  });
}

}  // namespace subjit::api
