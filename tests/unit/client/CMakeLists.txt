croupier_test(client_test SOURCES client_test.cc DEPS croupier_client)
