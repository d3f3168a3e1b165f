octavo_library(test_support PUBLIC octavo_ops GTest::gtest)
target_include_directories(octavo_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(octavo_test_support PRIVATE -O1)
