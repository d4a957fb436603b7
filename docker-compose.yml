services:
  localstack:
    # Later images need an account token.
    image: localstack/localstack:4.14.0
    ports:
      - "127.0.0.1:4566:4566"
    volumes:
      # LocalStack runs Lambda functions as containers beside itself.
      - /var/run/docker.sock:/var/run/docker.sock
