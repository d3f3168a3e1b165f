octavo_test(passes octavo_passes)
