# Settings shared by every target that is built from our own sources.
function(octavo_configure target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OCTAVO_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# octavo_library(NAME [PUBLIC libraries...] [PRIVATE libraries...])
# Makes the static library octavo_NAME from every .cpp under the calling folder.
function(octavo_library name)
  cmake_parse_arguments(arg "" "" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(octavo_${name} STATIC ${sources})
  octavo_configure(octavo_${name})
  target_link_libraries(octavo_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# octavo_test(NAME libraries...)
# Makes the GoogleTest program test_NAME from every .cpp in the calling folder.
function(octavo_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  octavo_configure(test_${name})
  # Tests spend their time in the libraries, and optimising assertion macros is slow.
  target_compile_options(test_${name} PRIVATE -O0 ${octavo_unity_test_options})
  target_link_libraries(test_${name} PRIVATE octavo_test_support GTest::gtest_main ${ARGN})
  gtest_discover_tests(test_${name} TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${name} TIMEOUT 300 ENVIRONMENT RC_PARAMS=seed=1)
endfunction()
