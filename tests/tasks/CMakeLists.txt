octavo_test(tasks octavo_tasks)
