// The subjit_graph_* functions that make, save and destroy whole graphs.

#include "api/graph_handle.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "api/boundary.h"
#include "api/options.h"
#include "graph/onnx_export.h"
#include "graph/onnx_import.h"
#include "graph/validate.h"
#include "passes/partition.h"
#include "runtime/session/ranks.h"
#include "runtime/session/session.h"

namespace subjit::api {
namespace {

// Registers the bodies of a saved model's Launch nodes, so that the host can launch them by key.
absl::Status ExportModel(absl::StatusOr<Model> model, subjit_graph** graph, int nesting = 0) {
  SUBJIT_RETURN_IF_ERROR(model.status());
  for (GraphNode& node : model->graph.nodes) {
    if (IsLaunch(node)) SUBJIT_RETURN_IF_ERROR(AdoptLaunchNode(model->graph, node));
  }
  *graph = new subjit_graph(std::move(model->graph), nesting);
  (*graph)->info = std::move(model->info);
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
  return subjit_graph_load_with_options(path, nullptr, graph);
}

extern "C" subjit_status* subjit_graph_load_with_options(const char* path,
                                                         const subjit_options* options,
                                                         subjit_graph** graph) {
  return Enter([&] {
    SUBJIT_REQUIRE(path);
    SUBJIT_REQUIRE(graph);
    SUBJIT_ASSIGN_OR_RETURN(Options settings, ImportOptions(options));
    SUBJIT_RETURN_IF_ERROR(FindCommunicator(settings));
    const bool maps = settings.map_weights || !settings.shard.empty();
    SUBJIT_ASSIGN_OR_RETURN(Model model, LoadOnnx(path, maps ? ReadMode::kMap : ReadMode::kCopy));
    SUBJIT_ASSIGN_OR_RETURN(model.graph, ShareOf(std::move(model.graph), settings));
    for (auto& [id, declaration] : model.info.optional_inputs) {
      if (model.graph.values[id].split_axis) declaration = DeclarationOf(model.graph.values[id]);
    }
    return ExportModel(std::move(model), graph);
  });
}

extern "C" subjit_status* subjit_graph_parse(const void* bytes, size_t size, subjit_graph** graph) {
  return Enter([&] {
    SUBJIT_REQUIRE_ARRAY(bytes, size);
    SUBJIT_REQUIRE(graph);
    return ExportModel(ParseOnnxModel({static_cast<const char*>(bytes), size}), graph);
  });
}

extern "C" subjit_status* subjit_graph_save(const subjit_graph* graph, const char* path) {
  return Enter([&] {
    SUBJIT_REQUIRE(path);
    SUBJIT_ASSIGN_OR_RETURN(const Graph sorted, ImportGraph(graph));
    if (sorted.share)
      return InvalidArgument("one rank's share of a model cannot be saved; leave shard unset");
    return SaveOnnx(sorted, path, graph->info.files);
  });
}

extern "C" subjit_status* subjit_graph_override(const subjit_graph* graph, const char* const* names,
                                                size_t name_count, subjit_graph** overridden) {
  return Enter([&] {
    SUBJIT_REQUIRE(graph);
    SUBJIT_REQUIRE(overridden);
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<std::string> texts, ImportNames(names, name_count));
    return ExportModel(Override({graph->graph(), graph->info}, texts), overridden, graph->nesting);
  });
}

extern "C" subjit_status* subjit_graph_weights_as_inputs(const subjit_graph* graph,
                                                         const char* const* names,
                                                         size_t name_count,
                                                         subjit_graph** changed) {
  return Enter([&] {
    SUBJIT_REQUIRE(graph);
    SUBJIT_REQUIRE(changed);
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<std::string> texts, ImportNames(names, name_count));
    return ExportModel(WithWeightsAsInputs({graph->graph(), graph->info}, texts), changed,
                       graph->nesting);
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
    if (sorted.share) return InvalidArgument("only a session runs a rank's share of a model");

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
    (*partitioned)->info.files = graph->info.files;
    return absl::OkStatus();
  });
}

}  // namespace subjit::api
