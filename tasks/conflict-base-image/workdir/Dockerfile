FROM TODO
COPY server /usr/local/bin/server
CMD ["server"]
