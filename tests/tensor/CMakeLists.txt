octavo_test(tensor octavo_tensor rapidcheck)
