octavo_test(base octavo_base)
