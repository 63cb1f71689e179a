#include "core/dist/rendezvous.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "core/base/error.h"

namespace trainer::core {

Rendezvous open_rendezvous() {
  Descriptor listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(listener.get(), generic, size) != 0 || ::listen(listener.get(), SOMAXCONN) != 0 ||
      ::getsockname(listener.get(), generic, &size) != 0) {
    fail("cannot open a port on 127.0.0.1 for the ranks to meet: {}", last_system_error());
  }
  return {.listener = std::move(listener), .port = ntohs(address.sin_port)};
}

}  // namespace trainer::core
