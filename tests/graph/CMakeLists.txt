octavo_test(graph octavo_graph)
