octavo_test(backends octavo_reference octavo_cpu octavo_cuda_loader octavo_compiler)

# A weak symbol in a unit built for wider instructions could be linked into code that every CPU runs.
foreach(table kAvx2 kAvxVnni kAvx512Vnni kArmDot kArmI8mm)
  if(TARGET octavo_cpu_${table})
    add_test(NAME backends.SharesNoCode/${table} COMMAND ${CMAKE_NM} $<TARGET_OBJECTS:octavo_cpu_${table}>)
    set_tests_properties(backends.SharesNoCode/${table} PROPERTIES LABELS backends
                         PASS_REGULAR_EXPRESSION ${table} FAIL_REGULAR_EXPRESSION " [TW] _Z")
  endif()
endforeach()
