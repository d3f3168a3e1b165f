find_package(Protobuf REQUIRED)
find_file(OCTAVO_ONNX_PROTO onnx/onnx.proto REQUIRED)

# Under a package name of our own, the messages can share a process with another copy of ONNX.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(READ ${OCTAVO_ONNX_PROTO} schema)
string(REPLACE "package onnx;" "package octavo.onnx.proto;" schema "${schema}")
if(NOT schema MATCHES "\noption optimize_for")
  string(APPEND schema "\noption optimize_for = LITE_RUNTIME;\n")
endif()
# Fields of functions and nodes that came after the schema of older systems.
if(NOT schema MATCHES "attribute_proto = 11;")
  string(REPLACE "message FunctionProto {" "message FunctionProto { repeated AttributeProto attribute_proto = 11;"
         schema "${schema}")
endif()
if(NOT schema MATCHES "overload = 13;")
  string(REPLACE "message FunctionProto {" "message FunctionProto { optional string overload = 13;" schema "${schema}")
  string(REPLACE "message NodeProto {" "message NodeProto { optional string overload = 8;" schema "${schema}")
endif()
if(NOT schema MATCHES "metadata_props = 9;")
  string(REPLACE "message NodeProto {" "message NodeProto { repeated StringStringEntryProto metadata_props = 9;"
         schema "${schema}")
endif()
file(CONFIGURE OUTPUT ${generated}/octavo_onnx.proto CONTENT "@schema@" @ONLY)
add_custom_command(
  OUTPUT ${generated}/octavo_onnx.pb.cc ${generated}/octavo_onnx.pb.h
  COMMAND protobuf::protoc --cpp_out=. octavo_onnx.proto
  WORKING_DIRECTORY ${generated}
  DEPENDS ${generated}/octavo_onnx.proto)
add_library(octavo_onnx_proto STATIC ${generated}/octavo_onnx.pb.cc)
target_include_directories(octavo_onnx_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(octavo_onnx_proto PUBLIC protobuf::libprotobuf-lite)
target_compile_options(octavo_onnx_proto PRIVATE -O1 -w)

octavo_library(onnx PUBLIC octavo_ops PRIVATE octavo_onnx_proto)
# One unit reads protobuf's headers once.
set_target_properties(octavo_onnx PROPERTIES UNITY_BUILD ON)
