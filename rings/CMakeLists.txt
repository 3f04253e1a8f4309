add_library(addrtop_rings STATIC epoll_loop.cc file_writer.cc uring_loop.cc)
target_include_directories(addrtop_rings PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(addrtop_rings PUBLIC Threads::Threads PRIVATE PkgConfig::liburing)
