-- Names the pods whose library workers must stop fetching, for ARGV[3] ms. They go on if we do not renew it.
--#include prelude
redis.call('DEL', draining)
for i = 4, #ARGV do redis.call('SADD', draining, ARGV[i]) end
redis.call('PEXPIRE', draining, ARGV[3])
