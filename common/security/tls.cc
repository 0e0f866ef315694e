#include "common/security/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <new>

#include "common/base/text.h"
#include "common/config/text_file.h"

namespace croupier {
namespace {

// gRPC's threads can outlive main, so OpenSSL must not free its state at exit. Only its first use can ask for that.
[[maybe_unused]] const int kKeptAtExit = ::OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);

using Bio = std::unique_ptr<BIO, decltype(&::BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&::X509_free)>;

Bio Read(const std::string& text) {
  return {::BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), ::BIO_free};
}

// Otherwise OpenSSL would ask on the terminal.
int NoPassphrase(char*, int, int, void*) { return -1; }

std::vector<Certificate> Certificates(const std::string& pem) {
  std::vector<Certificate> all;
  const Bio bio = Read(pem);
  while (X509* next = ::PEM_read_bio_X509(bio.get(), nullptr, NoPassphrase, nullptr))
    all.emplace_back(next, ::X509_free);
  ::ERR_clear_error();
  return all;
}

Status Wrong(const std::filesystem::path& file, const std::string& problem) {
  ::ERR_clear_error();
  return {Code::kInvalid, Quoted(file.native()) + " " + problem};
}

Status UseIdentity(const Tls& tls, const Tls::Files& files) {
  SSL_CTX* context = tls.context.get();
  const std::vector<Certificate> chain = Certificates(tls.certificate);
  if (chain.empty()) return Wrong(files.certificate, "has no certificate in PEM");
  if (::SSL_CTX_use_certificate(context, chain.front().get()) != 1)
    return Wrong(files.certificate, "is too weak for OpenSSL");
  for (std::size_t i = 1; i < chain.size(); ++i) SSL_CTX_add1_chain_cert(context, chain[i].get());
  const std::unique_ptr<EVP_PKEY, decltype(&::EVP_PKEY_free)> key(
      ::PEM_read_bio_PrivateKey(Read(tls.key).get(), nullptr, NoPassphrase, nullptr), ::EVP_PKEY_free);
  if (!key) return Wrong(files.key, "has no private key in PEM, or one with a passphrase");
  if (::X509_check_private_key(chain.front().get(), key.get()) == 1 &&
      ::SSL_CTX_use_PrivateKey(context, key.get()) == 1)
    return {};
  return Wrong(files.key, "is not the key of " + Quoted(files.certificate.native()));
}

Result<Tls> Parse(const Tls::Files& files, const std::vector<std::string>& contents) {
  const auto text = [&](int index) {
    const Result<std::string> decoded = DecodeText(contents[index]);
    return decoded.ok() ? *decoded : "";
  };
  Tls tls{text(0), text(1), text(2), {::SSL_CTX_new(::TLS_method()), ::SSL_CTX_free}};
  SSL_CTX* context = tls.context.get();
  if (context == nullptr) return Status(Code::kInternal, "OpenSSL cannot start");
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // Every message states its length, so a cut is noticed without TLS's own farewell.
  ::SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context,
                   SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  ::SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_read_ahead(context, 1);

  const std::vector<Certificate> authorities = Certificates(tls.ca);
  if (authorities.empty() && !files.ca.empty()) return Wrong(files.ca, "has no certificate in PEM");
  for (const Certificate& authority : authorities)
    ::X509_STORE_add_cert(::SSL_CTX_get_cert_store(context), authority.get());
  if (!files.certificate.empty()) RETURN_IF_ERROR(UseIdentity(tls, files));
  return tls;
}

std::shared_ptr<SSL> NewSession(SSL_CTX* context) {
  std::shared_ptr<SSL> session(::SSL_new(context), ::SSL_free);
  if (!session) throw std::bad_alloc();
  return session;
}

}  // namespace

Result<TlsSource> Tls::Watch(const Files& files, ChangeListener listener) {
  if (files.ca.empty() && files.certificate.empty()) return TlsSource();
  return Watched<Tls>::Open({files.ca, files.certificate, files.key}, std::bind_front(Parse, files),
                            std::move(listener));
}

std::shared_ptr<SSL> Tls::Accept() const {
  std::shared_ptr<SSL> session = NewSession(context.get());
  ::SSL_set_accept_state(session.get());
  return session;
}

std::shared_ptr<SSL> Tls::Connect(const std::string& host) const {
  std::shared_ptr<SSL> session = NewSession(context.get());
  ::SSL_set_connect_state(session.get());
  ::SSL_set_verify(session.get(), SSL_VERIFY_PEER, nullptr);
  // OpenSSL 3 tells a numeric address from a name by itself.
  if (::SSL_set1_host(session.get(), host.c_str()) != 1) throw std::bad_alloc();
  return session;
}

}  // namespace croupier
