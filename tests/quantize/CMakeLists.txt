octavo_test(quantize octavo_quantize)
