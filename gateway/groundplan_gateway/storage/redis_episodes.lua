-- The store of episodes; ARGV is a call's name, the prefix of all keys, and the call's arguments.
-- No key has a time to live, so a volatile-* policy evicts none. They expire by way of an index.
--   PREFIX TENANT:ID      hash: revision, size, head, and each step by its number
--   PREFIX expiry         sorted set: TENANT:ID by the millisecond at which it expires
--   PREFIX ended:TENANT   the same, of that tenant's ended episodes
--   PREFIX usage:TENANT   hash: count, size
local prefix = ARGV[2]
local expiry = prefix .. 'expiry'
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local calls = {}

local function get_tenant_key(kind, name)
  return prefix .. kind .. ':' .. string.match(name, '^[^:]*')
end

local function is_alive(name)
  return (tonumber(redis.call('ZSCORE', expiry, name)) or 0) > now
end

local function is_count(value)
  return type(value) == 'string' and #value < 14 and string.match(value, '^[1-9]%d*$') ~= nil
end

-- Runs a command on a tenant's usage or ended key. A damaged key is reset: it only serves the quota.
local function call_or_reset(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  if string.find(reply.err, 'WRONGTYPE') or string.find(reply.err, 'not an integer') then redis.call('DEL', key) end
  return redis.call(command, key, ...)
end

local function delete_episode(name)
  local size, usage = redis.pcall('HGET', prefix .. name, 'size'), get_tenant_key('usage', name)
  -- This write comes first: a full Redis allows it, and then lets the script finish.
  redis.call('UNLINK', prefix .. name)
  call_or_reset('ZREM', get_tenant_key('ended', name), name)
  if redis.call('ZREM', expiry, name) == 1 then
    if is_count(size) then call_or_reset('HINCRBY', usage, 'size', 0 - size) end
    if call_or_reset('HINCRBY', usage, 'count', -1) <= 0 then redis.call('DEL', usage) end
  end
end

function calls.read(name, start, count)
  if not is_alive(name) then return {} end
  local found = redis.pcall('HMGET', prefix .. name, 'revision', 'head', 'size')
  if found.err or not (is_count(found[1]) and found[2] and is_count(table.remove(found))) then
    -- The caller reports an empty state as damage.
    return redis.call('EXISTS', prefix .. name) == 1 and {0, ''} or {}
  end
  for number = start, start + count - 1 do
    local step = redis.call('HGET', prefix .. name, number)
    if not step then break end
    table.insert(found, step)
  end
  return found
end

function calls.write(name, revision, head, size, is_ended, ttl_s, max_count, max_size, number, step)
  local key, usage, ended = prefix .. name, get_tenant_key('usage', name), get_tenant_key('ended', name)
  local old = is_alive(name) and redis.call('HMGET', key, 'revision', 'size') or {}
  if (old[1] or '0') ~= revision then return 'stale' end
  local new, growth = old[1] and 0 or 1, size - (old[2] or 0)
  while is_ended == '0' do
    local used = call_or_reset('HMGET', usage, 'count', 'size')
    local used_count, used_size = tonumber(used[1]) or 0, tonumber(used[2]) or 0
    if used_count + new <= tonumber(max_count) and used_size + growth <= tonumber(max_size) then break end
    local oldest = call_or_reset('ZRANGE', ended, 0, 0)[1]
    if not oldest then return 'full' end
    redis.call('ZREM', ended, oldest)
    delete_episode(oldest)
  end
  local expires = now + 1000 * ttl_s
  redis.call('HSET', key, 'revision', revision + 1, 'size', size, 'head', head)
  if step then redis.call('HSET', key, number, step) end
  redis.call('ZADD', expiry, expires, name)
  if is_ended == '1' then call_or_reset('ZADD', ended, expires, name) end
  call_or_reset('HINCRBY', usage, 'count', new)
  call_or_reset('HINCRBY', usage, 'size', growth)
  return 'written'
end

function calls.delete(name)
  if not is_alive(name) then return 0 end
  delete_episode(name)
  return 1
end

function calls.sweep(max_count)
  local names = redis.call('ZRANGEBYSCORE', expiry, '-inf', now, 'LIMIT', 0, max_count)
  for _, name in ipairs(names) do delete_episode(name) end
  return #names
end

return calls[ARGV[1]](unpack(ARGV, 3))
