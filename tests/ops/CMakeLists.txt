octavo_test(ops octavo_ops)
target_compile_definitions(test_ops PRIVATE OCTAVO_OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")
