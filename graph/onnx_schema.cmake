# Defines subjit_onnx_schema: lite protobuf classes for ONNX, in the namespace subjit::pb, so that
# they cannot clash with a host's own.

find_package(Protobuf REQUIRED)
find_file(SUBJIT_ONNX_PROTO onnx/onnx.proto REQUIRED)
file(READ ${SUBJIT_ONNX_PROTO} schema)
string(REPLACE "package onnx;" "package subjit.pb;" schema "${schema}")

# Adds a field, unless the installed schema is new enough to have it.
function(add_field message field)
  string(FIND "${schema}" "${field}" found)
  if(found EQUAL -1)
    string(REPLACE "message ${message} {" "message ${message} {\n  ${field}" schema "${schema}")
    set(schema "${schema}" PARENT_SCOPE)
  endif()
endfunction()
add_field(NodeProto "optional string overload = 8;")
add_field(FunctionProto "repeated AttributeProto attribute_proto = 11;")
add_field(FunctionProto "optional string overload = 13;")
# Not ONNX's, and never stored: where in the file raw_data lies. See onnx_wire.h.
add_field(TensorProto "optional uint64 raw_offset = 1000;")
add_field(TensorProto "optional uint64 raw_length = 1001;")

set(folder ${CMAKE_CURRENT_BINARY_DIR}/schema)
file(CONFIGURE OUTPUT ${folder}/subjit_onnx.proto CONTENT "${schema}" @ONLY)
add_custom_command(
  OUTPUT ${folder}/subjit_onnx.pb.cc ${folder}/subjit_onnx.pb.h
  COMMAND protobuf::protoc --cpp_out=. subjit_onnx.proto
  DEPENDS ${folder}/subjit_onnx.proto
  WORKING_DIRECTORY ${folder})

add_library(subjit_onnx_schema STATIC ${folder}/subjit_onnx.pb.cc)
target_compile_options(subjit_onnx_schema PRIVATE -w)
target_include_directories(subjit_onnx_schema SYSTEM PUBLIC ${folder})
target_link_libraries(subjit_onnx_schema PUBLIC protobuf::libprotobuf-lite)
