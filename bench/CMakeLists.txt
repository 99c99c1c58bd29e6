add_executable(ckptest_bench harness.cc jobs.cc)
ckptest_use_internals(ckptest_bench)
target_link_libraries(ckptest_bench PRIVATE ckptest::ckptest benchmark::benchmark hwy::hwy)
set_target_properties(ckptest_bench PROPERTIES UNITY_BUILD ON)
